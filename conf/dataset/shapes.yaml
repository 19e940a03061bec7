# @package _global_
# Built in: four kinds of coloured shape, as JPEG files and as shards. It brings a small model.
defaults:
  - override /model: small_cnn

dataset:
  name: shapes
  maker: expkit.data.shapes.make
  path: shapes
  image_size: 32
augment:
  crop_area: [0.5, 1.0]
  eval_crop: 1.0
