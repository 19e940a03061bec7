"""Index or tokenise a data set ahead of time, and store that beside it for every host to reuse.

expkit prepare dataset=imagenet data=wds_gcs storage.bucket=BUCKET
expkit prepare experiment=c4_7b dataset.path=gs://BUCKET/c4"""

import argparse

from expkit.commands.arguments import add_overrides
from expkit.config.composing import Composer
from expkit.config.text import TEXT
from expkit.data.indexers import index_splits
from expkit.errors import InputError
from expkit_launchers.staging import open_dataset

configure = add_overrides


def run(arguments: argparse.Namespace) -> int:
    config = Composer(arguments.config_dir).config(arguments.overrides)
    if config.dataset.kind == config.task.kind == TEXT:  # the tokenizer may be the model's
        config.task.check(config)
    elif TEXT in (config.dataset.kind, config.task.kind):
        raise InputError(f"dataset={config.dataset.name} doesn't suit task={config.task.name}.")
    with open_dataset(config) as store:
        indexed = index_splits(store, config, publish=True)
    for split, index in indexed.splits.items():
        if index.windows is None:
            print(f"{split}: {len(index):,} samples, {len(index.classes):,} classes")
        else:
            print(f"{split}: {index.windows.tokens:,} tokens in {len(index):,} windows")
    for note in indexed.notes:
        print(note)
    return 0
