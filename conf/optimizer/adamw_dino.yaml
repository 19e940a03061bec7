# AdamW, at DINO's rate for 256 pictures and its first weight decay.
lr: 5.0e-4
weight_decay: 0.04
