# @package _global_
# A TPU v5e with eight chips, on one host.
defaults:
  - override /strategy: xla

hardware:
  name: tpu_v5e_8
  cloud: tpu_vm
  machine_type: v5litepod-8
  chips: 8
  image: v2-alpha-tpuv5-lite
  accelerator: tpu
  many_hosts: true
