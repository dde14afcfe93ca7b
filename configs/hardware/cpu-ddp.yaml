# Overlay: two processes on the CPU, to try a distributed run without a cluster.
trainer:
  accelerator: cpu
  strategy: ddp
  devices: 2
