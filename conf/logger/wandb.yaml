# Weights & Biases.
name: wandb
_target_: lightning.pytorch.loggers.WandbLogger
needs: wandb
args: {project: expkit}
