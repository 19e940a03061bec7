# @package _global_
# A class for each text, or pair of texts, by fine-tuning an encoder.
defaults:
  - /_task/text_classification@task
  - override /model: distilbert
  - override /dataset: text_table
  - override /schedule: linear

optimizer: {lr: 5.0e-5}
data: {batch_size: 32}
trainer: {gradient_clip_val: 1.0}
