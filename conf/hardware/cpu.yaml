# This machine's CPU.
name: cpu
accelerator: cpu
