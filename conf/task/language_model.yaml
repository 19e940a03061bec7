# @package _global_
# The next token, at every place in a text.
defaults:
  - /_task/language_model@task
  - override /model: gpt_tiny
  - override /dataset: text_corpus

optimizer: {lr: 3.0e-4}
data: {batch_size: 16}
trainer: {gradient_clip_val: 1.0}
