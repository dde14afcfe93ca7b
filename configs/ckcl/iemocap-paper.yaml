# The published COSMIC and CKCL settings, with ATOMIC retrieval in place of COMET.
model:
  class_path: lightning_modules.CKCL
  init_args:
    encoder: FacebookAI/roberta-large
    encoder_learning_rate: 1.0e-05
    encoder_epochs: 10
    encoder_batch_size: 1
    emotion_weight: 0.1
    context_weight: 0.9
    knowledge_weight: 0.2
    contrast: hidden
    context_mask: attention
    reference: training
    standardise: false
    hidden_size: 100
    attention: matching
    residual: false
    weighted_classification: false
    class_weights:
      happy: 11.53
      sad: 6.92
      neutral: 4.39
      angry: 6.23
      excited: 7.83
      frustrated: 3.96
    dropout: 0.25
    recurrent_dropout: 0.1
    learning_rate: 0.0001
    l2: 0.0003
    normalise_layers: true
    final_attention: true
data:
  class_path: datamodules.IEMOCAPDataModule
  init_args:
    batch_size: 16
    eval_tokens: 65536
trainer:
  max_epochs: 60
