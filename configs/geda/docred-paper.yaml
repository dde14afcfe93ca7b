# The paper's model on BERT-base. Its settings were not recovered: these are reconstructed.
model:
  class_path: lightning_modules.GEDA
  init_args:
    encoder: google-bert/bert-base-uncased
    residual: false
    entity_embeddings: false
    uniform_evidence: true
    duality_weight: 1.0
    evidence_weight: 0.1
    learning_rate: 0.0001
    encoder_learning_rate: 3.0e-05
    warmup: 0.06
    schedule: linear
data:
  class_path: datamodules.DocREDDataModule
  init_args:
    batch_size: 4
trainer:
  max_epochs: 30
  gradient_clip_val: 1.0
