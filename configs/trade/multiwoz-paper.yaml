# The published model and settings; add its 400 numbers a word with --model.word_vectors.
model:
  class_path: lightning_modules.TRADE
  init_args:
    encoder: bigru
    embedding_size: 400
    hidden_size: 800
    spelling: multiwoz
    max_tokens: 2048
    embedding_scale: 0.1
    dropout: 0.2
    word_dropout: 0.2
    teacher_forcing: 0.5
    learning_rate: 0.001
    weight_decay: 0.0
    halve_on_plateau: true
data:
  class_path: datamodules.MultiWOZDataModule
  init_args:
    batch_size: 32
    eval_tokens: 32768
patience: 6
trainer:
  max_epochs: 200
  gradient_clip_val: 10.0
