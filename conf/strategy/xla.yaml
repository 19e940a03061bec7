# One program over all of a TPU's devices (SPMD); off a TPU, over XLA's CPU devices.
name: xla
_target_: expkit.strategies.xla.Spmd
one_process: true
fresh: true
accelerators: [cpu, tpu]
precisions: [32-true, bf16-mixed]
compiles: false
needs: torch_xla
install: make install-xla, and use .venv-xla/bin/expkit; or pip install 'expkit[xla]'
args: {shard_parameters: false}
