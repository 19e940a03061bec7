# @package _global_
# Google's nightly AXLearn training job on a TPU. task.commit=SHA pins AXLearn; unset, it is nightly.
defaults:
  - override /task: command
  - override /hardware: tpu_v4_8

hardware:
  timeout_min: 180
  env:
    CONFIG: fuji-1B-v3-flash-single-host
    DATA_DIR: gs://${storage.bucket}/tensorflow_datasets
task:
  repository: https://github.com/apple/axlearn.git
  setup:
    # An environment of its own, so that its JAX and libtpu do not replace the host's packages.
    - python3 -m venv .venv
    - . .venv/bin/activate
    - pip install --upgrade pip setuptools packaging
    - pip install '.[core]'
    - >-
      pip install --upgrade --pre jax jaxlib libtpu requests
      --index-url https://us-python.pkg.dev/ml-oss-artifacts-published/jax/simple/
      --extra-index-url https://pypi.org/simple/
      --find-links https://storage.googleapis.com/jax-releases/libtpu_releases.html
  run: >-
    .venv/bin/python -m axlearn.common.launch_trainer_main --module=text.gpt.c4_trainer
    --config="$CONFIG" --trainer_dir="$GCS_OUTPUT" --data_dir="$DATA_DIR" --jax_backend=tpu
