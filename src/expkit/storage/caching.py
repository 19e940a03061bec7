"""Gives a job's Store its part of the host's byte cache."""

import hashlib
import logging
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from expkit.config.fields import AUTO
from expkit.config.storage import StorageConfig
from expkit.storage.cache import ByteCache
from expkit.storage.ledger import Ledger
from expkit.storage.places import cache_dir, is_url
from expkit.storage.process import companion
from expkit.storage.store import Store

log = logging.getLogger(__name__)


@contextmanager
def cached(store: Store, storage: StorageConfig, cold: bool) -> Iterator[Store]:
    auto = storage.cache_gb == AUTO
    # Direct reads are for measuring a mount, which a cache would hide.
    direct = store.backend.storage.direct_io and not is_url(store.url)
    if not store.remote or storage.cache_gb == 0 or (auto and direct):
        yield store
        return
    digest = hashlib.blake2b(store.identity.encode(errors="surrogateescape"), digest_size=8)
    root = cache_dir(storage) / (f"cold/{uuid.uuid4().hex}" if cold else "bytes")
    area = root / digest.hexdigest()
    ledger = Ledger(area)
    with ExitStack() as stack:
        if cold:
            stack.enter_context(companion("expkit.storage.scratch", str(root)))
        try:
            stack.enter_context(ledger.in_use())
            cap = ledger.auto_cap() if auto else int(float(storage.cache_gb) * 1e9)
            ledger.tidy(cap)
        except OSError as error:
            log.warning("No bytes are cached in %s: %s.", ledger.root, error.strerror)
            cap = 0
        yield replace(store, cache=ByteCache(area, cap, store.backend.counters) if cap else None)
