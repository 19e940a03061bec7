# Four small convolutions, without BatchNorm or dropout.
name: small_cnn
_target_: expkit.models.small.small_cnn
channels_last: true
