# Any model of timm, chosen by model.name.
channels_last: true
