# The published COSMIC and CKCL settings, with ATOMIC retrieval in place of COMET.
model:
  class_path: lightning_modules.CKCL
  init_args:
    encoder: FacebookAI/roberta-large
    encoder_learning_rate: 1.0e-05
    encoder_epochs: 5
    encoder_batch_size: 3
    emotion_weight: 0.3
    context_weight: 0.3
    knowledge_weight: 0.6
    contrast: output
    context_mask: attention
    reference: training
    standardise: false
    hidden_size: 100
    attention: matching
    residual: true
    weighted_classification: true
    class_weights:
      neutral: 0.3
      joyful: 0.5
      scared: 0.9
    dropout: 0.5
    recurrent_dropout: 0.3
    learning_rate: 0.0001
    l2: 0.0003
data:
  class_path: datamodules.EmoryNLPDataModule
  init_args:
    batch_size: 16
    eval_tokens: 65536
trainer:
  max_epochs: 30
