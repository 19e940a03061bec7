# Any classifier of torchvision, chosen by model.name.
_target_: expkit.models.torchvision_models.build
channels_last: true
