# @package _global_
# Throughput against processes, at one global batch.
trainer: {max_steps: 100, limit_val_batches: 0, enable_checkpointing: false}
sweep:
  blocks:
    - {strategy: [ddp, fsdp], hardware.devices: [1, 2, 4]}
