"""Gets at the headers of a shard on a disk, where to read on costs less than to skip a little."""

from expkit.data.indexing.reading import Advance, Hopper
from expkit.storage.objects import Entry
from expkit.storage.store import Store

LEAST, MOST = 4 << 10, 1 << 20  # bytes in one read
DENSE = 8 << 10  # bytes from one header or label to the next, up to which none are skipped


class Skimmer(Hopper):
    """Reads ever larger pieces while members are small, and only a page between large ones."""

    def __init__(self, store: Store, entry: Entry, advance: Advance) -> None:
        super().__init__(store, entry, advance)
        self._served = 0  # reads, from the current piece

    def read(self, start: int, count: int) -> bytes:
        at = start - self._start
        if at + count > len(self._data):
            ahead = min(2 * len(self._data), MOST) if at < DENSE * self._served else LEAST
            data = self._store.read(self._entry, start, start + max(count, ahead))
            self._advance(at + len(data) - len(self._data))
            self._data, self._start, self._served, at = data, start, 0, 0
        self._served += 1
        return self._data[at : at + count]
