"""What the hosts of a job must agree on, and what each may decide for itself."""

import hashlib
import importlib.metadata
import json
from pathlib import Path
from typing import Any

import numpy as np

from expkit.config.changes import PER_HOST, among, differences
from expkit.config.fields import AUTO
from expkit.config.machine import this_machine
from expkit.config.schema import Config, Tree, from_tree, to_tree
from expkit.config.secrets import conceal
from expkit.config.settle import settle
from expkit.data.index import Index
from expkit.storage.store import Store
from expkit_launchers.jobs import Job

_SAMPLED = 32


def terms(config: Config) -> Tree:
    """The config as it is sent: no secret crosses the network."""
    return json.loads(json.dumps(conceal("", to_tree(config))))


def versions() -> dict[str, str]:
    names = ("expkit", "torch", "lightning")
    return {name: importlib.metadata.version(name).partition("+")[0] for name in names}


def disagreements(ours: Tree, theirs: Tree) -> list[str]:
    return [
        f"{key}={other} (host 0 has {own})"
        for key, (own, other) in differences(ours, theirs).items()
        if not among(key, PER_HOST)
    ]


def order_for(job: Job) -> Tree:
    """The settled config, less the choices that depend on each host's cores."""
    tree, asked = terms(job.config), to_tree(job.request)
    for section, key in (("hardware", "threads"), ("hardware", "pin_cores"), ("data", "workers")):
        if asked[section][key] == AUTO:
            tree[section][key] = AUTO
    return tree


def config_from(order: Tree, common: Tree, own: Config) -> Config:
    """Where a job keeps to host 0's command line, this host keeps to its own, secrets and all."""

    def merged(order: Any, common: Any, own: Any) -> Any:
        if order == common:
            return own
        if not all(isinstance(each, dict) for each in (order, common, own)):
            return order
        return {
            key: merged(value, common[key], own[key]) if key in common and key in own else value
            for key, value in order.items()
        }

    return settle(from_tree(merged(order, common, to_tree(own))), this_machine())


def sampled_digest(store: Store, indexes: dict[str, Path]) -> str:
    """Of a few samples' bytes, since copies on two disks can differ in more than their sizes."""
    digest = hashlib.sha256()
    for index in map(Index.open, [] if store.remote else indexes.values()):
        for i in np.linspace(0, len(index) - 1, min(len(index), _SAMPLED), dtype=np.int64):
            digest.update(store.read(*index.span(int(i))))
    return digest.hexdigest()
