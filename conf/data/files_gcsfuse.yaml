# @package _global_
# Single files in a bucket that gcsfuse mounts.
defaults:
  - override /storage: gcsfuse

data:
  layout: files
