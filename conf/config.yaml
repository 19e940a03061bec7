# The root config. Every key and its default is in expkit.config; a later group overrules an earlier.
defaults:
  - _schema
  - model: resnet18
  - strategy: auto
  - storage: local
  - optimizer: adamw
  - schedule: cosine
  - logger: tensorboard
  - dataset: shapes
  - data: files_local
  - reading: default
  - hardware: auto
  - task: image_classification
  - experiment: null
  - debug: null
  - _self_
  - override hydra/launcher: torchrun
  - override hydra/sweeper: blocks
