# @package _global_
# DistilBERT on Banking77's train.csv, scored on its test.csv.
defaults:
  - override /task: text_classification

dataset: {path: banking77, train: train.csv, val: test.csv, label_column: category}
data: {batch_size: 64}
optimizer: {lr: 1.0e-4}
trainer: {max_epochs: 5}
sweep:
  published:
    - {when: {}, figures: {val/accuracy: 0.92}, hardware: not stated, source: a model card}
