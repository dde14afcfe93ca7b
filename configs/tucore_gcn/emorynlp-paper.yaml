# The published BERT-base model and settings.
model:
  class_path: lightning_modules.TucoreGCN
  init_args:
    encoder: google-bert/bert-base-uncased
    learning_rate: 3.0e-05
    encoder_learning_rate: 3.0e-05
    warmup: 0.1
    schedule: linear
    turn_loss: one_versus_rest
data:
  class_path: datamodules.EmoryNLPDataModule
  init_args:
    batch_size: 12
trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
