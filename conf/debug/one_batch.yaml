# @package _global_
# One step and one validation batch, to see that everything is wired up.
trainer: {max_steps: 1, limit_val_batches: 1}
data: {workers: 0}
