# @package _global_
# Keras's MNIST convnet: Adam, no augmentation, 15 epochs.
defaults:
  - override /model: mnist_convnet
  - override /dataset: mnist
  - override /optimizer: adam
  - override /schedule: constant

augment: {crop_area: [1, 1], crop_ratio: [1, 1], flip: 0, eval_crop: 1}
data: {batch_size: 128}
trainer: {max_epochs: 15}
sweep:
  published:
    - {when: {}, figures: {val/accuracy: 0.992}, hardware: not stated, source: Keras's examples}
