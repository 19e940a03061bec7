# Eight H100s.
name: gce_h100x8
cloud: gce
machine_type: a3-highgpu-8g
chips: 8
disk_type: pd-ssd
image: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580
accelerator: cuda
many_hosts: true
