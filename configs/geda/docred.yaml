# Relations and evidence for all pairs of entities, on RoBERTa-base.
model:
  class_path: lightning_modules.GEDA
  init_args:
    encoder: FacebookAI/roberta-base
    evidence_weight: 0.02
    learning_rate: 0.001
    encoder_learning_rate: 5.0e-05
    warmup: 0.06
    schedule: linear
data:
  class_path: datamodules.DocREDDataModule
  init_args:
    batch_size: 8
trainer:
  max_epochs: 20
  gradient_clip_val: 1.0
