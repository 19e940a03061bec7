# Four T4s, as in the published storage benchmark.
name: gce_t4x4
cloud: gce
machine_type: n1-standard-32
chips: 4
gpu_type: nvidia-tesla-t4
image: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580
accelerator: cuda
many_hosts: true
