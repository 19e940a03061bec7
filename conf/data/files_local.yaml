# @package _global_
# Single files on this machine.
defaults:
  - override /storage: local

data:
  layout: files
