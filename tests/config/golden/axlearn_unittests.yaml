seed: 0
task:
  name: command
  _target_: ''
  kind: images
  monitor: val/loss
  args: {}
  family: command
  setup: "docker build --network=host --tag axlearn-tests --file - . <<'END'\nFROM python:3.10\nCOPY .\
    \ /axlearn\nWORKDIR /axlearn\nRUN pip install --upgrade pip setuptools packaging\nRUN pip install\
    \ '.[core,dev,gcp]' grain google-cloud-aiplatform\nRUN pip install --upgrade --pre jax jaxlib libtpu\
    \ requests \\\n    --index-url https://us-python.pkg.dev/ml-oss-artifacts-published/jax/simple/ \\\
    \n    --extra-index-url https://pypi.org/simple/ \\\n    --find-links https://storage.googleapis.com/jax-releases/libtpu_releases.html\n\
    END\n"
  run: "docker run --rm --network=host --privileged --ulimit memlock=-1:-1 axlearn-tests bash -ec '\n\
    \  pip freeze\n  python -c \"import jax; jax.print_environment_info()\"\n  pytest -v axlearn/common/flash_attention/'\n"
  repository: https://github.com/apple/axlearn.git
  commit: null
  timeout_min: null
model:
  name: small_cnn
  _target_: expkit.models.small.small_cnn
  kind: images
  causal: null
  args: {}
  pretrained: false
  init_from: null
  freeze: false
  mean: auto
  std: auto
  channels_last: true
  activation_checkpointing: false
strategy:
  name: xla
  _target_: expkit.strategies.xla.Spmd
  spreads: true
  spans_hosts: true
  splits_cpu: true
  one_process: true
  shards: false
  fresh: true
  accelerators: [cpu, tpu]
  precisions: [32-true, bf16-mixed]
  compiles: false
  needs: torch_xla
  install: make install-xla, and use .venv-xla/bin/expkit; or pip install 'expkit[xla]'
  backend: auto
  args: {shard_parameters: false}
dataset: {name: shapes, kind: images, maker: expkit.data.shapes.make, indexer: expkit.data.indexing.pictures,
  path: shapes, train: train, val: val, test: null, train_shards: shards/train-*.tar, val_shards: shards/val-*.tar,
  test_shards: null, val_fraction: 0.1, group_by: null, image_size: 32, num_classes: null, text_column: text,
  label_column: label, header: auto, encoding: utf-8-sig, tokenizer: auto, max_length: 128}
storage:
  name: local
  _target_: expkit.storage.local.open_local
  local_dir: null
  bucket: null
  copy_from: null
  endpoint: null
  anonymous: false
  emulate: false
  latency_ms: 0.0
  stream_mb_s: 0.0
  cache_dir: null
  cache_gb: auto
  retry_s: 120.0
  stall_s: 10.0
  direct_io: false
  gcsfuse_binary: gcsfuse
  gcsfuse_mount: null
  gcsfuse_soak: false
  gcsfuse_config: {}
data: {layout: files, batch_size: 48, device_batch_size: null, eval_batch_size: auto, workers: auto, readahead: auto,
  decoded_cache_gb: auto, decode: workers, max_bad_samples: 0, trace: false}
augment:
  crop_area: [0.5, 1.0]
  crop_ratio: [0.75, 1.3333]
  flip: 0.5
  policy: none
  randaugment_ops: 2
  randaugment_magnitude: 9
  transform: null
  erase: 0.0
  mixup: 0.0
  cutmix: 0.0
  eval_crop: 1.0
  interpolation: auto
hardware:
  cloud: tpu_vm
  project: null
  zone: null
  far_zones: false
  machine_type: v4-8
  chips: 4
  gpu_type: null
  image: tpu-ubuntu2204-base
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
  timeout_min: 180.0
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
  name: tpu_v4_8
  accelerator: tpu
  devices: auto
  nodes: 1
  many_hosts: true
  address: null
  node_rank: auto
  join_timeout_s: 900.0
  lost_timeout_s: 60.0
  precision: auto
  compile: auto
  threads: auto
  pin_cores: auto
  env: {}
optimizer:
  name: adamw
  _target_: torch.optim.AdamW
  lr: 0.001
  weight_decay: 0.01
  decay_all: false
  momentum: null
  betas: null
  args: {}
  ema_decay: null
schedule: {name: cosine, warmup_steps: null, warmup_epochs: null, min_lr: 0.0, step_epochs: 30.0, gamma: 0.1}
trainer:
  max_epochs: null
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
  log_every_n_steps: 1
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
