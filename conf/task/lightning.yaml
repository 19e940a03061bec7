# @package _global_
# Your own LightningModule, on expkit's pictures or on dataset=custom.
defaults:
  - /_task/lightning@task
  - override /model: custom

task:
  kind: ${dataset.kind}
