# timm's ViT-S/16.
name: vit_small_patch16_224
channels_last: true
