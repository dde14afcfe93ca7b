# Overlay: a copy of the model on every GPU. Add --trainer.num_nodes N for several nodes.
trainer:
  strategy: ddp
  devices: auto
