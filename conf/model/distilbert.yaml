# DistilBERT, a quick English encoder.
name: distilbert/distilbert-base-uncased
_target_: expkit.models.hf.build
kind: text
causal: false
pretrained: true
