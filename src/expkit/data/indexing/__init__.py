"""Folders, list files and tars to indexes, which are kept until the data changes."""

from expkit.data.indexing.inputs import index_input
from expkit.data.indexing.splits import SPLITS, Indexed, index_dataset

__all__ = ["SPLITS", "Indexed", "index_dataset", "index_input"]
