# This machine: its GPUs if it has any, else its CPU.
name: auto
