# @package _global_
# WebDataset shards in a bucket that gcsfuse mounts.
defaults:
  - override /storage: gcsfuse

data:
  layout: wds
