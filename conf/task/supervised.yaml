# @package _global_
# Your own network on your own Dataset, whose samples are (input, ..., target).
defaults:
  - /_task/supervised@task
  - override /dataset: custom
  - override /model: custom
