# Emotions on RoBERTa-base, which reads each turn among its neighbours.
model:
  class_path: lightning_modules.CoGAT
  init_args:
    encoder: FacebookAI/roberta-base
    reads: dialogue
    max_tokens: 256
    learning_rate: 0.0003
    encoder_learning_rate: 3.0e-05
    class_balance: 0.3
    warmup: 0.1
    schedule: linear
data:
  class_path: datamodules.EmoryNLPDataModule
  init_args:
    batch_size: 4
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
