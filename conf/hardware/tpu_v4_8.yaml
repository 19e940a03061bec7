# @package _global_
# A TPU v4 with four chips, on one host.
defaults:
  - override /strategy: xla

hardware:
  name: tpu_v4_8
  cloud: tpu_vm
  machine_type: v4-8
  chips: 4
  image: tpu-ubuntu2204-base
  accelerator: tpu
  many_hosts: true
