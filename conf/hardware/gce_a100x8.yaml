# Eight A100s of 40 GB.
name: gce_a100x8
cloud: gce
machine_type: a2-highgpu-8g
chips: 8
image: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580
accelerator: cuda
many_hosts: true
