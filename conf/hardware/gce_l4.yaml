# One L4.
name: gce_l4
cloud: gce
machine_type: g2-standard-12
chips: 1
image: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580
accelerator: cuda
many_hosts: true
