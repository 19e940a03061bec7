# @package _global_
# A TPU v5e with sixteen chips, on four hosts.
defaults:
  - override /strategy: xla

hardware:
  name: tpu_v5e_16
  cloud: tpu_vm
  machine_type: v5litepod-16
  chips: 4
  nodes: 4
  image: v2-alpha-tpuv5-lite
  accelerator: tpu
  many_hosts: true
