# @package _global_
# ResNet-50's epoch time by strategy and storage, as published (reading=plain) and by our defaults.
defaults:
  - override /model: torchvision
  - override /dataset: imagenet
  - override /optimizer: sgd
  - override /schedule: constant

# The benchmark trains on ImageNet's 50,000 validation pictures.
dataset:
  train: ILSVRC/Data/CLS-LOC/val
  train_shards: shards/val-*.tar
model: {name: resnet50, channels_last: false}
optimizer: {momentum: 0, weight_decay: 0}
augment: {eval_crop: 0.875}
data: {device_batch_size: 32, workers: 2}
hardware: {precision: 32-true}
trainer: {max_epochs: 2, enable_checkpointing: false}

sweep:
  blocks:
    - {reading: [plain, default], strategy: [single, dp], data: [files_local, files_gcs]}
    - reading: [plain, default]
      strategy: [ddp]
      data: [files_local, files_gcs, wds_local, wds_gcs]
    - reading: [plain, default]
      strategy: [fsdp]
      data: [files_local, files_gcs, wds_local, wds_gcs]
      strategy.args.min_params: 100
  published:
    - when: {reading: plain, strategy: single, data: files_local}
      figures: {epoch_seconds: 489}
      hardware: 1 x T4
      source: &source "Google, vertex-ai-samples (pytorch_efficient_training)"
    - when: {reading: plain, strategy: single, data: files_gcs}
      figures: {epoch_seconds: 804}
      hardware: 1 x T4
      source: *source
    - when: {reading: plain, strategy: dp, data: files_local}
      figures: {epoch_seconds: 157}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: dp, data: files_gcs}
      figures: {epoch_seconds: 738}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: ddp, data: files_local}
      figures: {epoch_seconds: 134}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: ddp, data: files_gcs}
      figures: {epoch_seconds: 432}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: ddp, data: wds_local}
      figures: {epoch_seconds: 131}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: ddp, data: wds_gcs}
      figures: {epoch_seconds: 133}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: fsdp, data: files_local}
      figures: {epoch_seconds: 139}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: fsdp, data: files_gcs}
      figures: {epoch_seconds: 353}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: fsdp, data: wds_local}
      figures: {epoch_seconds: 138}
      hardware: 4 x T4
      source: *source
    - when: {reading: plain, strategy: fsdp, data: wds_gcs}
      figures: {epoch_seconds: 135}
      hardware: 4 x T4
      source: *source
