# @package _global_
# nanoGPT's CPU recipe: Tiny Shakespeare by characters, with its last tenth held out.
defaults:
  - override /task: language_model

dataset: {path: tinyshakespeare, train: input.txt, tokenizer: characters, max_length: 64}
data: {batch_size: 12, eval_batch_size: 64}
optimizer: {lr: 1.0e-3, betas: [0.9, 0.99], weight_decay: 0.1}
schedule: {warmup_steps: 100, min_lr: 1.0e-4}
trainer: {max_steps: 2000}
sweep:
  published:
    - {when: {}, figures: {val/loss: 1.88}, hardware: a CPU, source: nanoGPT}
