# timm's ResNet-50.
name: resnet50
channels_last: true
