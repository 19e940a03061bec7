"""When ranks stop to talk: at the same batches, about twice a second."""

import time

SECONDS = 0.5


class Cadence:
    def __init__(self) -> None:
        self._interval = self._left = 1
        self._since = time.perf_counter()

    def tick(self) -> bool:
        """Counts a batch, and says whether it is time."""
        self._left -= 1
        return self._left <= 0

    def proposal(self) -> int:
        """The next interval by this rank's clock. It grows slowly, as first batches mislead."""
        pace = (time.perf_counter() - self._since) / max(self._interval - self._left, 1)
        batches = max(1, min(2 * self._interval, int(SECONDS / pace)))
        return 1 << batches.bit_length() - 1  # few sizes, since XLA compiles the pooling of each

    def agree(self, proposals: list[int]) -> None:
        self._interval = self._left = min(proposals)
        self._since = time.perf_counter()
