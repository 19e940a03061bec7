# @package _global_
# The same batch again and again: a sound model drives its loss to zero.
trainer: {overfit_batches: 1, max_epochs: 200, check_val_every_n_epoch: 200, enable_checkpointing: false}
schedule: {name: constant}
