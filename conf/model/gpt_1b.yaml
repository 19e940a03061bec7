# The shape of AXLearn's fuji 1B-v3.
name: gpt_1b
_target_: expkit.models.gpt.build
kind: text
causal: true
args:
  layers: 16
  width: 2048
  heads: 32
  kv_heads: 8
  feed_forward: 8192
  vocabulary: 131072
  style: llama
  dropout: 0.0
