# Emotions on RoBERTa-base.
model:
  class_path: lightning_modules.TucoreGCN
  init_args:
    encoder: FacebookAI/roberta-base
    learning_rate: 0.0001
    encoder_learning_rate: 2.0e-05
    warmup: 0.1
    schedule: linear
data:
  class_path: datamodules.DailyDialogDataModule
  init_args:
    batch_size: 12
    tasks:
    - emotion
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
