# DDP, with each rank's gradient bounded before the average.
name: clamped
_target_: clamped.Clamped
args: {limit: 0.1}
