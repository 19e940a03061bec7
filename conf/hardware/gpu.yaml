# This machine's GPUs.
name: gpu
accelerator: cuda
