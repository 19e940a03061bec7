# @package _global_
# DINO's published defaults: ViT-S/16 on ImageNet, 64 pictures on each of 8 GPUs, 100 epochs.
defaults:
  - override /model: vit_small
  - override /dataset: imagenet
  - override /task: dino

task: {drop_path: 0.1, lr_batch_size: 256}
model: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
augment: {eval_crop: 0.875, interpolation: bicubic}
schedule: {warmup_epochs: 10}
data: {batch_size: 512}
trainer: {max_epochs: 100, check_val_every_n_epoch: 10, log_every_n_steps: 50}
sweep:
  published:
    - {when: {}, figures: {val/knn_accuracy: 0.693}, hardware: 8 GPUs, source: DINO's authors}
