# Sweeps the grids of sweep.blocks and the command line.
_target_: hydra_plugins.expkit_launcher_plugins.sweeper.BlockSweeper
params: null
