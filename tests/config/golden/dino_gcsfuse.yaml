seed: 0
task:
  name: dino
  _target_: expkit.tasks.dino.Dino
  kind: images
  monitor: val/knn_accuracy
  args: {}
  family: dino
  views:
    global_size: auto
    global_area: [0.25, 1.0]
    local_views: 10
    local_size: auto
    local_area: [0.05, 0.25]
    flip: 0.5
    jitter: 0.8
    grey: 0.2
    blur_sigma: [0.1, 2.0]
    solarise: 0.2
  drop_path: 0.1
  hidden_dim: 2048
  bottleneck_dim: 256
  out_dim: 65536
  norm_last_layer: false
  freeze_last_layer_epochs: 1
  student_temperature: 0.1
  teacher_temperature: 0.07
  first_teacher_temperature: 0.04
  temperature_warmup_epochs: 30
  teacher_momentum: 0.996
  centre_momentum: 0.9
  clip_each: 0.0
  final_weight_decay: 0.4
  lr_batch_size: 256
  knn_neighbours: 20
  knn_temperature: 0.07
model:
  name: vit_small_patch16_224
  _target_: expkit.models.timm_models.build
  kind: images
  causal: null
  args: {}
  pretrained: false
  init_from: null
  freeze: false
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  channels_last: true
  activation_checkpointing: false
strategy:
  name: ddp
  _target_: expkit.strategies.ddp.Replicated
  spreads: true
  spans_hosts: true
  splits_cpu: true
  one_process: false
  shards: false
  fresh: false
  accelerators: [cpu, cuda]
  precisions: [32-true, bf16-mixed, 16-mixed, bf16-true, 64-true]
  compiles: true
  needs: null
  install: null
  backend: auto
  args: {}
dataset: {name: imagenet, kind: images, maker: null, indexer: expkit.data.indexing.unkept, path: imagenet,
  train: ILSVRC/Data/CLS-LOC/train, val: null, test: null, train_shards: shards/train-*.tar, val_shards: null,
  test_shards: null, val_fraction: 0.0, group_by: null, image_size: 224, num_classes: null, text_column: text,
  label_column: label, header: auto, encoding: utf-8-sig, tokenizer: auto, max_length: 128}
storage:
  name: gcsfuse
  _target_: expkit.storage.gcsfuse.open_gcsfuse
  local_dir: null
  bucket: null
  copy_from: null
  endpoint: null
  anonymous: false
  emulate: false
  latency_ms: 0.0
  stream_mb_s: 0.0
  cache_dir: null
  cache_gb: 0
  retry_s: 0.0
  stall_s: 10.0
  direct_io: true
  gcsfuse_binary: gcsfuse
  gcsfuse_mount: null
  gcsfuse_soak: true
  gcsfuse_config: {}
data: {layout: files, batch_size: 128, device_batch_size: null, eval_batch_size: auto, workers: 20, readahead: 0,
  decoded_cache_gb: 0, decode: workers, max_bad_samples: 0, trace: false}
augment:
  crop_area: [0.08, 1.0]
  crop_ratio: [0.75, 1.3333]
  flip: 0.5
  policy: none
  randaugment_ops: 2
  randaugment_magnitude: 9
  transform: null
  erase: 0.0
  mixup: 0.0
  cutmix: 0.0
  eval_crop: auto
  interpolation: auto
hardware:
  cloud: null
  project: null
  zone: null
  far_zones: false
  machine_type: null
  chips: 0
  gpu_type: null
  image: null
  disk_gb: 200
  disk_type: pd-balanced
  spot: false
  reservation: null
  network: default
  subnetwork: null
  public_ip: true
  service_account: null
  check_account: true
  owner: null
  labels: {}
  timeout_min: 1440.0
  grace_min: 5.0
  queue_min: 60.0
  max_restarts: 3
  detach: false
  share_machine: auto
  staging: null
  setup: []
  pip: []
  python: null
  secret_manager: []
  endpoint: null
  root: /opt/expkit
  name: auto
  accelerator: auto
  devices: 2
  nodes: 1
  many_hosts: false
  address: null
  node_rank: auto
  join_timeout_s: 900.0
  lost_timeout_s: 60.0
  precision: 32-true
  compile: auto
  threads: auto
  pin_cores: auto
  env: {}
optimizer:
  name: adamw
  _target_: torch.optim.AdamW
  lr: 0.0005
  weight_decay: 0.04
  decay_all: false
  momentum: null
  betas: null
  args: {}
  ema_decay: null
schedule: {name: cosine, warmup_steps: null, warmup_epochs: 10.0, min_lr: 1.0e-05, step_epochs: 30.0,
  gamma: 0.1}
trainer:
  max_epochs: 80
  max_steps: null
  max_time: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: norm
  limit_train_batches: 1.0
  limit_val_batches: 1.0
  overfit_batches: 0
  check_val_every_n_epoch: 1
  val_check_interval: null
  num_sanity_val_steps: 0
  log_every_n_steps: 50
  enable_progress_bar: true
  enable_checkpointing: true
  sync_batchnorm: false
  deterministic: false
  benchmark: null
  detect_anomaly: false
  callbacks: {}
checkpoint: {every_steps: null, every_minutes: 10.0, keep: 2}
logger:
  name: tensorboard
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  needs: null
  args: {name: tensorboard, version: '', default_hp_metric: false}
run:
  dir: null
  status_dir: null
  monitor: auto
  monitor_mode: auto
  patience: null
  expect: {}
  probe: null
  profile_steps: null
  hang_timeout_s: 1800.0
  repeat: 0
  dry: false
sweep:
  blocks: []
  fail_fast: false
  parallel: 1
  published: []
