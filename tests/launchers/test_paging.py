import numpy as np

from expkit.config.schema import Config
from expkit.data.decoded_cache import DecodedCache, shared_file
from expkit.data.index import Index
from expkit.storage.objects import Entry, Listing
from expkit_launchers import paging
from expkit_launchers.paging import likely_bytes, paging_in
from running import wait_until

MB = 1 << 20


def test_pages_arrive_without_spoiling_what_ranks_write_meanwhile():
    pictures = [np.full((200, 300, 3), i + 1, np.uint8) for i in range(100)]
    with shared_file() as path, paging_in(path, 64 * MB):
        cache = DecodedCache(path, len(pictures), 100 * MB)
        for i, picture in enumerate(pictures):
            cache.put(i, picture)
        wait_until(lambda: path.stat().st_blocks * 512 >= 64 * MB, 60)
        assert 64 * MB <= path.stat().st_blocks * 512 < 65 * MB
        assert all(np.array_equal(cache.get(i), it) for i, it in enumerate(pictures))


def test_no_more_is_taken_than_the_data_the_cap_or_the_memory_allows(monkeypatch):
    def guess(size, cap_gb, auto_gb):
        monkeypatch.setattr(paging, "auto_capacity", lambda: auto_gb * 10**9)
        config.data.decoded_cache_gb = cap_gb
        files = Listing.of([Entry(f"{i:04d}.jpg", size, 0) for i in range(1000)])
        return likely_bytes(config, Index.of_pictures(files))

    config = Config()
    config.dataset.image_size = 224
    assert guess(100_000, 100, 100) == 500_000_000
    assert guess(5_000_000, 100, 100) < 2 * 10**9  # large photographs are decoded reduced
    assert guess(100_000, 0.1, 100) == 100_000_000
    assert guess(100_000, 0, 100) == 0
    assert guess(100_000, 100, 1) == 250_000_000
