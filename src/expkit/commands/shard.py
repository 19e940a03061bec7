"""Pack a data set's files into shuffled tar shards, where `data=wds_*` looks for them.

expkit shard dataset=image_folder dataset.path=photos"""

import argparse

from expkit.commands.arguments import add_overrides
from expkit.config.composing import Composer
from expkit.config.text import TEXT
from expkit.data.indexing import index_dataset
from expkit.data.shard_writer import MAX_BYTES, MAX_SAMPLES, write_shards
from expkit.errors import InputError
from expkit.storage.opening import cache_dir
from expkit_launchers.staging import open_dataset


def configure(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser)
    parser.add_argument("--max-samples", type=int, default=MAX_SAMPLES, help="in one shard")
    parser.add_argument("--max-mb", type=int, default=MAX_BYTES // 10**6, help="of one shard")


def run(arguments: argparse.Namespace) -> int:
    config = Composer(arguments.config_dir).config(arguments.overrides)
    if config.dataset.kind == TEXT:
        raise InputError("Shards are for pictures; tokenise text with `expkit prepare`.")
    if min(arguments.max_samples, arguments.max_mb) < 1:
        raise InputError("--max-samples and --max-mb take 1 or more.")
    limits = {"max_samples": arguments.max_samples, "max_bytes": arguments.max_mb * 10**6}
    with open_dataset(config) as store:
        indexed = index_dataset(store, config.dataset, "files", cache_dir(config.storage))
        print(write_shards(store, config.dataset, indexed, seed=config.seed, **limits))
    return 0
