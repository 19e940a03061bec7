"""The rows by name. Each takes the inputs, and yields its comparisons."""

from functools import partial

from rows import memory, overhead, reading, training, width

GROUPS = {
    "default": {
        "input-first": reading.first_epoch,
        "input-shards": reading.shards,
        "input-later": reading.later_epochs,
        "bucket-files": reading.bucket_files,
        "bucket-shards": reading.bucket_shards,
        "dino-views": reading.dino_views,
        "train-resnet50": partial(training.pictures, "resnet50"),
        "train-vit": partial(training.pictures, "vit_small"),
        "train-distilbert": training.distilbert,
        "small-mnist": training.mnist,
        "small-characters": training.characters,
        "start": overhead.start,
        "commands": overhead.commands,
        "memory": memory.long_run,
        "gpu-resnet50": partial(training.on_gpu, "resnet50"),
        "gpu-vit": partial(training.on_gpu, "vit_small"),
    },
    "extra": {
        "bucket-training": overhead.bucket_training,
        "checkpoints": overhead.checkpoints,
        "index": overhead.index,
    },
    "width": {f"width-{row.__name__.replace('_', '-')}": row for row in width.ROWS},
}
ROWS = {name: row for group in GROUPS.values() for name, row in group.items()}
