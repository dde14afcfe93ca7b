# The published COSMIC and CKCL settings, with ATOMIC retrieval in place of COMET.
model:
  class_path: lightning_modules.CKCL
  init_args:
    encoder: FacebookAI/roberta-large
    encoder_learning_rate: 1.0e-05
    encoder_epochs: 5
    encoder_batch_size: 4
    emotion_weight: 0.1
    context_weight: 0.1
    knowledge_weight: 0.3
    contrast: hidden
    context_mask: attention
    reference: training
    standardise: false
    hidden_size: 100
    attention: simple
    residual: true
    weighted_classification: true
    class_weights:
      neutral: 0.3
      happiness: 2.0
      anger: 4.0
      sadness: 4.0
      surprise: 4.0
      fear: 8.0
      disgust: 8.0
    dropout: 0.5
    recurrent_dropout: 0.3
    learning_rate: 0.0001
    l2: 3.0e-05
data:
  class_path: datamodules.DailyDialogDataModule
  init_args:
    batch_size: 8
    eval_tokens: 65536
    tasks:
    - emotion
trainer:
  max_epochs: 20
