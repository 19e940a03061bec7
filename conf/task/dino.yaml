# @package _global_
# Self-supervised learning on pictures; labels are used only for k-NN accuracy.
defaults:
  - /_task/dino@task
  - override /optimizer: adamw_dino

schedule: {min_lr: 1.0e-6}
