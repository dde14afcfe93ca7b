# The published BiLSTM model and settings, following the authors' code.
model:
  class_path: lightning_modules.CoGAT
  init_args:
    encoder: bilstm
    embedding_size: 800
    layers: 2
    dropout: 0.1
    graph_dropout: 0.1
    learning_rate: 0.001
    weight_decay: 0.0
    loss_reduction: sum
data:
  class_path: datamodules.MastodonDataModule
  init_args:
    batch_size: 16
trainer:
  max_epochs: 300
  gradient_clip_val: 10.0
