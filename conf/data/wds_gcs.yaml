# @package _global_
# WebDataset shards in a bucket.
defaults:
  - override /storage: gcs

data:
  layout: wds
