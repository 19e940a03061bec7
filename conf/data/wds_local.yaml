# @package _global_
# WebDataset shards on this machine.
defaults:
  - override /storage: local

data:
  layout: wds
