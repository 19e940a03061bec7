# AdamW.
weight_decay: 0.01
