# Any encoder or causal model of Hugging Face, by its name or folder in model.name.
_target_: expkit.models.hf.build
kind: text
pretrained: true
