# Hosts of your own: the same command on each, or one under torchrun, srun or mpirun.
name: cluster
many_hosts: true
address: auto
