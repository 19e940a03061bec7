# timm's ResNet-18.
name: resnet18
channels_last: true
