# One process, which scatters each batch over its GPUs. On a CPU it is one replica.
name: dp
_target_: expkit.strategies.dp.Scattered
one_process: true
spans_hosts: false
splits_cpu: false
compiles: false
