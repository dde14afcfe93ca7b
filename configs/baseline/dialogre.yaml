# Relations from TUCORE-GCN's input with no graph, on RoBERTa-base.
model:
  class_path: lightning_modules.Baseline
  init_args:
    encoder: FacebookAI/roberta-base
    learning_rate: 0.0001
    encoder_learning_rate: 3.0e-05
    warmup: 0.1
    schedule: linear
data:
  class_path: datamodules.DialogREDataModule
  init_args:
    batch_size: 12
trainer:
  max_epochs: 20
  gradient_clip_val: 1.0
