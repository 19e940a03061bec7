# @package _global_
# Single files in a bucket.
defaults:
  - override /storage: gcs

data:
  layout: files
