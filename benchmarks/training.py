"""ResNet-50 at 224 px: expkit at its defaults against the stock script, over one cold epoch."""

from common import arguments_of, compare, ours, rate, stock

arguments = arguments_of(__doc__)
compare(
    {
        "stock script": lambda: stock(arguments.folder, "--epochs=1"),
        "expkit": lambda: rate(ours(arguments.folder, "model=resnet50", "trainer.max_epochs=1")),
    },
    arguments.repeats,
    "pictures/s",
)
