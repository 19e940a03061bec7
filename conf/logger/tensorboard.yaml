# TensorBoard events in the run folder.
name: tensorboard
_target_: lightning.pytorch.loggers.TensorBoardLogger
args: {name: tensorboard, version: "", default_hp_metric: false}
