# @package _global_
# What the last lines of spirals.py say, as a config.
defaults:
  - override /dataset: custom
  - override /task: lightning

task:
  dataset: {_target_: spirals.Spirals, points: 600}
model: {_target_: spirals.Classifier, args: {lr: 0.02}}
data: {batch_size: 30}
trainer:
  max_epochs: 8
  callbacks:
    best: {_target_: spirals.BestSoFar}
run: {monitor: val_acc}
