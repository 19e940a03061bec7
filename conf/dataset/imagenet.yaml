# ImageNet-1k as Kaggle ships it; LOC_val_solution.csv labels the flat val folder.
name: imagenet
path: imagenet
train: ILSVRC/Data/CLS-LOC/train
val: ILSVRC/Data/CLS-LOC/val
