# The published BiLSTM model and settings, following the authors' code.
model:
  class_path: lightning_modules.CoGAT
  init_args:
    encoder: bilstm
    embedding_size: 128
    layers: 3
    dropout: 0.07
    graph_dropout: 0.1
    learning_rate: 0.001
    weight_decay: 0.0
    loss_reduction: sum
data:
  class_path: datamodules.DailyDialogDataModule
  init_args:
    batch_size: 32
    metrics:
      emotion: macro_f1
trainer:
  max_epochs: 100
  gradient_clip_val: 10.0
