# A new domain from 1% of the dialogues; add --init_from RUN, --data.domains and --model.retention.
model:
  class_path: lightning_modules.TRADE
  init_args:
    encoder: bigru
    embedding_size: 400
    hidden_size: 800
    spelling: multiwoz
    max_tokens: 1024
    gated_values: false
    gate_sees_slot: true
    gate_weight: 4.0
    dropout: 0.2
    word_dropout: 0.1
    learning_rate: 0.001
    weight_decay: 0.0
data:
  class_path: datamodules.MultiWOZDataModule
  init_args:
    batch_size: 8
    fraction: 0.01
    eval_tokens: 32768
patience: 6
trainer:
  max_epochs: 30
  gradient_clip_val: 10.0
