# The shape of GPT-2 medium: 354 million parameters with its tokenizer.
name: gpt_medium
_target_: expkit.models.gpt.build
kind: text
causal: true
args:
  layers: 24
  width: 1024
  heads: 16
  kv_heads: null
  feed_forward: null
  vocabulary: null
  style: gpt2
  dropout: 0.0
