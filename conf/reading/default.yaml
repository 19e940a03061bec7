# @package _global_
# Read-ahead and both caches, each sized by itself.
