# @package _global_
# Fine-tunes ResNet-50 on flowers/ and DistilBERT on banking77/, both under storage.local_dir.
defaults:
  - override /hardware: cpu

model: {pretrained: true}
data: {batch_size: 32}
hardware: {pin_cores: true}
trainer: {max_epochs: 1}

sweep:
  blocks:
    - task: image_classification
      model: resnet50
      dataset: image_folder
      dataset.path: flowers
      optimizer.lr: 3.0e-4
      strategy: [ddp, horovod]
    - task: text_classification
      model: distilbert
      dataset: text_table
      dataset.path: banking77
      dataset.train: train.csv
      dataset.val: test.csv
      dataset.label_column: category
      optimizer.lr: 1.0e-4
      strategy: [ddp, horovod]
