# The shape of GPT-2: 124 million parameters with its tokenizer.
name: gpt_small
_target_: expkit.models.gpt.build
kind: text
causal: true
args:
  layers: 12
  width: 768
  heads: 12
  kv_heads: null
  feed_forward: null
  vocabulary: null
  style: gpt2
  dropout: 0.0
