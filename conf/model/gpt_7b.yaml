# The shape of AXLearn's fuji 7B-v2.
name: gpt_7b
_target_: expkit.models.gpt.build
kind: text
causal: true
args:
  layers: 32
  width: 4096
  heads: 32
  kv_heads: 32
  feed_forward: 11008
  vocabulary: 32768
  style: llama
  dropout: 0.0
