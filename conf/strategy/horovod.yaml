# A whole copy of the model on each device, with gradients averaged by Horovod.
name: horovod
_target_: expkit.strategies.horovod.Horovod
precisions: [32-true, bf16-mixed, 16-mixed, 64-true]
needs: horovod
install: make install-horovod
args: {compression: none, scale_lr: false}
