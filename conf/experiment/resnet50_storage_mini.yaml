# @package _global_
# The table of resnet50_storage in minutes on two cores: built-in data, and an emulated bucket.
defaults:
  - override /model: small_cnn
  - override /dataset: shapes
  - override /optimizer: sgd
  - override /schedule: constant

dataset:
  train: val
  train_shards: shards/val-*.tar
  val: null
  val_shards: null
  val_fraction: 0
  image_size: 64
model: {args: {width: 64}}
optimizer: {lr: 0.01, momentum: 0, weight_decay: 0}
storage: {latency_ms: 30, stream_mb_s: 80}
data: {batch_size: 24, workers: 2}
hardware: {precision: 32-true}
trainer: {max_epochs: 4, enable_checkpointing: false}

sweep:
  blocks:
    - {reading: [plain, default], strategy: [single, dp], data: [files_local, files_gcs]}
    - reading: [plain, default]
      strategy: [ddp, fsdp]
      data: [files_local, files_gcs, wds_local, wds_gcs]
