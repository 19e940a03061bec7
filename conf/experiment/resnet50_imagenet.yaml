# @package _global_
# torchvision's first ImageNet recipe for ResNet-50.
defaults:
  - override /model: torchvision
  - override /dataset: imagenet
  - override /optimizer: sgd
  - override /schedule: step

model: {name: resnet50}
optimizer: {decay_all: true}
augment: {eval_crop: 0.875}
data: {batch_size: 256}
trainer: {max_epochs: 90, log_every_n_steps: 50}
sweep:
  published:
    - {when: {}, figures: {val/accuracy: 0.76}, hardware: GPUs, source: torchvision}
