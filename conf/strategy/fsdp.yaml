# Weights, gradients and optimizer state sharded over the devices.
name: fsdp
_target_: expkit.strategies.fsdp.Sharded
shards: true
