# MNIST as train.tar.gz and test.tar.gz, each of <digit>/<n>.png; either layout reads them.
name: mnist
path: mnist
train: train.tar.gz
val: test.tar.gz
train_shards: train.tar.gz
val_shards: test.tar.gz
image_size: 28
