# Your own turn labels with COSMIC and ATOMIC knowledge, on a small English encoder.
model:
  class_path: lightning_modules.CKCL
  init_args:
    encoder: sentence-transformers/all-MiniLM-L6-v2
    encoder_learning_rate: 0.0002
    encoder_epochs: 5
    encoder_batch_size: 4
    emotion_weight: 0.1
    context_weight: 0.1
    knowledge_weight: 0.1
    hidden_size: 100
    state_size: 64
    emotion_size: 128
    dropout: 0.3
    learning_rate: 0.001
    warmup: 0.1
    schedule: linear
data:
  class_path: datamodules.CustomDataModule
  init_args:
    batch_size: 8
trainer:
  max_epochs: 15
  gradient_clip_val: 1.0
