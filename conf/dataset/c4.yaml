# English C4 as the hub has it. Set dataset.path to a copy of your own, which `prepare` can write to.
name: c4
kind: text
indexer: expkit.data.text.corpus
path: hf://datasets/allenai/c4
train: en/c4-train.*.json.gz
val: en/c4-validation.*.json.gz
tokenizer: google-t5/t5-small
max_length: 1024
