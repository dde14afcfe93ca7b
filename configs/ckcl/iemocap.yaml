# Emotions with a small COSMIC and ATOMIC knowledge, on RoBERTa-base.
model:
  class_path: lightning_modules.CKCL
  init_args:
    encoder: FacebookAI/roberta-base
    encoder_learning_rate: 2.0e-05
    encoder_epochs: 6
    encoder_batch_size: 1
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
  class_path: datamodules.IEMOCAPDataModule
  init_args:
    batch_size: 8
    eval_tokens: 65536
trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
