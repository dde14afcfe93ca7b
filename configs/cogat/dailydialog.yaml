# Emotions and acts on RoBERTa-base; macro F1 over all classes.
model:
  class_path: lightning_modules.CoGAT
  init_args:
    encoder: FacebookAI/roberta-base
    learning_rate: 0.0003
    encoder_learning_rate: 2.0e-05
    warmup: 0.1
    schedule: linear
data:
  class_path: datamodules.DailyDialogDataModule
  init_args:
    batch_size: 16
    metrics:
      emotion: macro_f1
trainer:
  max_epochs: 5
  gradient_clip_val: 1.0
