"""A line between two launchers: JSON messages, and heartbeats that show when the other is gone."""

import contextlib
import json
import queue
import socket
import threading
import time
from typing import Any

from expkit.config.secrets import scrub
from expkit.errors import ExpkitError, InputError

Message = dict[str, Any]
POLL_SECONDS = 0.02
_LONGEST = 16 << 20


class Wire:
    def __init__(self, connection: socket.socket, patience: float) -> None:
        connection.settimeout(patience)
        over_ip = connection.family != socket.AF_UNIX
        self.address: str = connection.getsockname()[0] if over_ip else "127.0.0.1"
        self._connection, self._patience = connection, patience
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._sending, self._gone = threading.Lock(), ""
        for work in (self._read, self._beat):
            threading.Thread(target=work, daemon=True).start()

    @property
    def lost(self) -> str:
        """Why the line is dead, once all that came before has been taken; else empty."""
        gone = self._gone
        return gone if self._inbox.empty() else ""

    def send(self, kind: str, **content: Any) -> None:
        line = json.dumps({"kind": kind, **content}).encode() + b"\n"
        with self._sending, contextlib.suppress(OSError):  # the reader will notice
            self._connection.sendall(line)

    def take(self) -> Message | None:
        return None if self._inbox.empty() else self._inbox.get()

    def close(self) -> None:
        """Lets the other side hang up first, since a reset could cost it our last message."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + 1
        while not self._gone and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        self._connection.close()

    def _read(self) -> None:
        why = "its connection closed"
        try:
            with self._connection.makefile("rb") as lines:
                while line := lines.readline(_LONGEST):
                    if (message := json.loads(line))["kind"] != "beat":
                        self._inbox.put(message)
        except TimeoutError:
            why = f"it was silent for hardware.lost_timeout_s={self._patience:g} seconds"
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            pass  # or it was never one of ours
        self._gone = why

    def _beat(self) -> None:
        while not self._gone:
            time.sleep(min(1.0, self._patience / 4))
            self.send("beat")


def packed(error: BaseException | None) -> Message | None:
    if error is None:
        return None
    trace = getattr(error, "traceback", None)
    return {
        "text": scrub(str(error)) or "It was interrupted.",
        "input": isinstance(error, InputError),
        "traceback": trace and scrub(trace),
    }


def unpacked(error: Message, prefix: str = "") -> ExpkitError:
    kind = InputError if error["input"] else ExpkitError
    return kind(prefix + error["text"], error["traceback"])
