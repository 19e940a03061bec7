# The network of Keras's MNIST example, on pixels in [0, 1].
name: mnist_convnet
_target_: expkit.models.small.MnistConvnet
mean: [0]
std: [1]
channels_last: true
