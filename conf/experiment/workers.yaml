# @package _global_
# How many loader workers your model and data need.
trainer: {max_steps: 100, limit_val_batches: 0, enable_checkpointing: false}
data: {decoded_cache_gb: 0}
sweep:
  blocks:
    - {data.workers: [0, 1, 2, 4, 8], run.repeat: [0, 1, 2]}
