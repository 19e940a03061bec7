"""Every other protocol, through fsspec."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError, InputError
from expkit.storage import listing
from expkit.storage.backend import Backend, OnProgress, replaced, vanished
from expkit.storage.folders import PARTIAL, partial_name
from expkit.storage.objects import Entry, Listing
from expkit.storage.process import Counters, PerProcess
from expkit.storage.retries import Transient, retried

T = TypeVar("T")


class Protocol(Backend):
    pass
