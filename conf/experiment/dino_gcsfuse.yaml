# @package _global_
# gcsfuse's soak test: every read goes through the mount. Give storage.bucket and run.status_dir.
defaults:
  - override /model: vit_small
  - override /strategy: ddp
  - override /dataset: imagenet
  - override /data: files_gcsfuse
  - override /reading: plain
  - override /task: dino

task:
  drop_path: 0.1
  lr_batch_size: 256
  clip_each: 0
  norm_last_layer: false
  teacher_temperature: 0.07
  temperature_warmup_epochs: 30
  views: {global_area: [0.25, 1], local_views: 10, local_area: [0.05, 0.25]}
model: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
dataset: {indexer: expkit.data.indexing.unkept, val: null, val_shards: null, val_fraction: 0}
storage: {gcsfuse_soak: true, direct_io: true, retry_s: 0}
data: {batch_size: 128, workers: 20}
hardware: {devices: 2, precision: 32-true}
schedule: {warmup_epochs: 10, min_lr: 1.0e-5}
trainer: {max_epochs: 80, log_every_n_steps: 50}
