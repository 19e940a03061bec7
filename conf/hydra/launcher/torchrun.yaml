# Runs each job on this machine, with a process for each device.
_target_: hydra_plugins.expkit_launcher_plugins.launchers.TorchrunLauncher
