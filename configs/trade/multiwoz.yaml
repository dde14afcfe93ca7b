# A BiGRU with no word vectors; its gate and losses are changed to converge in a few epochs.
model:
  class_path: lightning_modules.TRADE
  init_args:
    encoder: bigru
    embedding_size: 400
    hidden_size: 800
    spelling: multiwoz
    max_tokens: 1024
    embedding_scale: 0.3
    gated_values: false
    gate_sees_slot: true
    gate_weight: 4.0
    dropout: 0.2
    word_dropout: 0.1
    learning_rate: 0.002
    warmup: 0.03
    schedule: linear
data:
  class_path: datamodules.MultiWOZDataModule
  init_args:
    batch_size: 64
    length_pool: 8
    eval_tokens: 32768
trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
