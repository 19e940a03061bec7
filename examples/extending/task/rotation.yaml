# Which way a picture has been turned.
name: rotation
_target_: rotation.Rotation
monitor: val/accuracy
args: {turns: quarter, smoothing: 0.0}
