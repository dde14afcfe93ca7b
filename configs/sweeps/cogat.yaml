# A W&B sweep: `wandb sweep` this file, then start `wandb agent ID` on each machine.
project: turngraph
method: bayes
run_cap: 30
metric:
  name: val/score
  goal: maximize
parameters:
  model.learning_rate:
    distribution: log_uniform_values
    min: 3.0e-5
    max: 1.0e-3
  model.encoder_learning_rate:
    distribution: log_uniform_values
    min: 5.0e-6
    max: 1.0e-4
  model.graph_dropout:
    values: [0.1, 0.3, 0.6]
command:
  - ${env}
  - turngraph
  - fit
  - --config=cogat/mastodon
  - --wandb.project=turngraph
  - ${args}
