# A Compute Engine VM with 16 vCPUs.
name: gce_cpu
cloud: gce
machine_type: n2-standard-16
image: projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts
accelerator: cpu
many_hosts: true
