# @package _global_
# A TPU v6e with eight chips, on one host.
defaults:
  - override /strategy: xla

hardware:
  name: tpu_v6e_8
  cloud: tpu_vm
  machine_type: v6e-8
  chips: 8
  image: v2-alpha-tpuv6e
  accelerator: tpu
  many_hosts: true
