# @package _global_
# A plain nn.Module and a Dataset, on CSV files in a bucket.
defaults:
  - override /data: files_gcs
  - override /task: supervised

task:
  dataset: {_target_: census.Rows}
model: {_target_: census.WideAndDeep, args: {hidden: 32}}
dataset: {path: census, train: train.csv, val: val.csv}
optimizer: {lr: 0.02}
data: {batch_size: 64}
trainer: {max_epochs: 5}
run: {monitor: val/accuracy}
