# @package _global_
# AXLearn's fuji 7B-v2 shape and optimizer, for one pass over C4. The decay is PyTorch's, times the rate.
defaults:
  - override /model: gpt_7b
  - override /strategy: fsdp
  - override /dataset: c4
  - override /task: language_model

model: {activation_checkpointing: true}
dataset: {max_length: 4096}
data: {batch_size: 1024}
optimizer: {lr: 3.0e-4, betas: [0.9, 0.95], weight_decay: 0.1}
schedule: {warmup_steps: 2000, min_lr: 3.0e-5}
trainer: {max_epochs: 1, accumulate_grad_batches: 32, val_check_interval: 1000, limit_val_batches: 100}
