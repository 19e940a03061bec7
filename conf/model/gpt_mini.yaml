# nanoGPT's character model for a GPU: 11 million parameters, without the vocabulary's.
name: gpt_mini
_target_: expkit.models.gpt.build
kind: text
causal: true
args:
  layers: 6
  width: 384
  heads: 6
  kv_heads: null
  feed_forward: null
  vocabulary: null
  style: gpt2
  dropout: 0.0
