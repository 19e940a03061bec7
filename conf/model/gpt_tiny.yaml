# nanoGPT's model for a CPU: 0.8 million parameters, without the vocabulary's.
name: gpt_tiny
_target_: expkit.models.gpt.build
kind: text
causal: true
args:
  layers: 4
  width: 128
  heads: 4
  kv_heads: null
  feed_forward: null
  vocabulary: null
  style: gpt2
  dropout: 0.0
