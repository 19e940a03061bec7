"""Index a data set ahead of time, and store the index beside it for every host to reuse.

expkit prepare dataset=imagenet data=wds_gcs storage.bucket=BUCKET"""

import argparse

from expkit.commands.arguments import add_overrides
from expkit.config.composing import Composer
from expkit.data.indexers import index_splits
from expkit_launchers.staging import open_dataset

configure = add_overrides


def run(arguments: argparse.Namespace) -> int:
    config = Composer(arguments.config_dir).config(arguments.overrides)
    with open_dataset(config) as store:
        indexed = index_splits(store, config, publish=True)
    for split, index in indexed.splits.items():
        print(f"{split}: {len(index):,} samples, {len(index.classes):,} classes")
    for note in indexed.notes:
        print(note)
    return 0
