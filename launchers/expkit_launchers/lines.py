"""Another process's output, passed on in whole lines so that secrets are scrubbed whole."""

from collections.abc import Callable

from expkit.config.secrets import scrub

LONGEST_LINE = 1 << 16


class Lines:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text, self._partial = on_text, b""
        self.last_words = ""

    def add(self, data: bytes) -> None:
        lines, newline, self._partial = (self._partial + data).rpartition(b"\n")
        self._emit(lines + newline)
        if len(self._partial) > LONGEST_LINE:
            self.flush()

    def flush(self, ending: bytes = b"") -> None:
        """Passes on an unfinished line, if there is one."""
        rest, self._partial = self._partial, b""
        self._emit(rest and rest + ending)

    def _emit(self, data: bytes) -> None:
        if data:
            text = scrub(data.decode(errors="replace"))
            self.last_words = (self.last_words + text)[-2000:]
            self._on_text(text)
