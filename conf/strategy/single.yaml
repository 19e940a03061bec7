# One process on one device.
name: single
_target_: expkit.strategies.single.Single
spreads: false
