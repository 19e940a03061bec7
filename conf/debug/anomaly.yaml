# @package _global_
# Names the operation whose gradient is not finite. Slow.
trainer: {detect_anomaly: true}
