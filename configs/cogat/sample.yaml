# The first run: a small BiLSTM on the bundled support chats, in under a minute.
model:
  class_path: lightning_modules.CoGAT
  init_args:
    encoder: bilstm
    hidden_size: 128
    heads: 4
    dropout: 0.3
    learning_rate: 0.003
    warmup: 0.1
    schedule: linear
data:
  class_path: datamodules.SampleDataModule
  init_args:
    batch_size: 8
trainer:
  max_epochs: 15
  gradient_clip_val: 1.0
