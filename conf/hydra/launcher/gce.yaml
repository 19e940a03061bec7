# Rents Compute Engine VMs; the `hardware` group says which.
_target_: hydra_plugins.expkit_launcher_plugins.launchers.GceLauncher
