# Overlay: weights and optimiser state split across the GPUs, for encoders too large for one.
trainer:
  strategy: fsdp
  devices: auto
