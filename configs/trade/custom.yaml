# Your own states and slots, on a small English encoder.
model:
  class_path: lightning_modules.TRADE
  init_args:
    encoder: sentence-transformers/all-MiniLM-L6-v2
    gated_values: false
    gate_sees_slot: true
    gate_weight: 4.0
    learning_rate: 0.001
    encoder_learning_rate: 0.0003
    warmup: 0.1
    schedule: linear
data:
  class_path: datamodules.CustomDataModule
  init_args:
    batch_size: 8
trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
