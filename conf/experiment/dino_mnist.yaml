# @package _global_
# DINO in a minute on a CPU: a small CNN on MNIST, whose labels only score it.
defaults:
  - override /model: small_cnn
  - override /dataset: mnist
  - override /task: dino

task:
  hidden_dim: 256
  bottleneck_dim: 64
  out_dim: 1024
  teacher_momentum: 0.98
  final_weight_decay: 0.04
  views:
    global_area: [0.7, 1]
    local_views: 2
    local_size: 20
    local_area: [0.35, 0.6]
    flip: 0
    jitter: 0
    grey: 0
    solarise: 0
    blur_sigma: [0.1, 0.5]
model: {args: {batch_norm: true}}
augment: {eval_crop: 1}
optimizer: {lr: 1.0e-3}
schedule: {warmup_steps: 30}
data: {batch_size: 64, eval_batch_size: 500}
trainer: {max_steps: 700}
