# @package _global_
# Google's nightly run of AXLearn's flash-attention tests on a TPU, in an image built on the VM.
defaults:
  - override /task: command
  - override /hardware: tpu_v4_8

hardware:
  timeout_min: 180
task:
  repository: https://github.com/apple/axlearn.git
  setup: |
    docker build --network=host --tag axlearn-tests --file - . <<'END'
    FROM python:3.10
    COPY . /axlearn
    WORKDIR /axlearn
    RUN pip install --upgrade pip setuptools packaging
    RUN pip install '.[core,dev,gcp]' grain google-cloud-aiplatform
    RUN pip install --upgrade --pre jax jaxlib libtpu requests \
        --index-url https://us-python.pkg.dev/ml-oss-artifacts-published/jax/simple/ \
        --extra-index-url https://pypi.org/simple/ \
        --find-links https://storage.googleapis.com/jax-releases/libtpu_releases.html
    END
  run: |
    docker run --rm --network=host --privileged --ulimit memlock=-1:-1 axlearn-tests bash -ec '
      pip freeze
      python -c "import jax; jax.print_environment_info()"
      pytest -v axlearn/common/flash_attention/'
