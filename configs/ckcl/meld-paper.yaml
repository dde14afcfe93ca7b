# The published COSMIC and CKCL settings, with ATOMIC retrieval in place of COMET.
model:
  class_path: lightning_modules.CKCL
  init_args:
    encoder: FacebookAI/roberta-large
    encoder_learning_rate: 1.0e-05
    encoder_epochs: 5
    encoder_batch_size: 3
    emotion_weight: 0.2
    context_weight: 0.1
    knowledge_weight: 0.3
    contrast: output
    context_mask: attention
    reference: training
    standardise: false
    hidden_size: 100
    attention: simple
    residual: false
    weighted_classification: false
    class_weights: balanced
    dropout: 0.5
    recurrent_dropout: 0.3
    learning_rate: 0.0001
    l2: 3.0e-05
data:
  class_path: datamodules.MELDDataModule
  init_args:
    batch_size: 8
    eval_tokens: 65536
    tasks:
    - emotion
trainer:
  max_epochs: 60
