"""Watches one machine, from its creation until it has no more to do."""

import contextlib
import time
from collections.abc import Callable

from expkit.errors import ExpkitError
from expkit.runs.folder import RunFolder
from expkit.runs.journal import Follower
from expkit.runs.writer import ask_to_stop, is_alive
from expkit_launchers.cloud.order import Order
from expkit_launchers.cloud.service import Refused, Rental, State
from expkit_launchers.display import Display
from expkit_launchers.stopping import Stop

# How a machine ended. The start-up script writes the first four.
FINISHED, FAILED, DEADLINE, PREEMPTED = "finished", "failed", "deadline", "preempted"
LOST, STOPPED = "lost", "stopped"


class Watch:
    def __init__(
        self,
        order: Order,
        rental: Rental,
        place: RunFolder,
        runs: list[RunFolder],
        display: Display,
    ) -> None:
        self.order, self.rental, self.place, self.runs = order, rental, place, runs
        self.display = display
        self._logs = {name: Follower(place.store, name) for name in ("boot-0.log", "output.log")}
        self._partial = dict.fromkeys(self._logs, b"")
        self._state = State.WAITING
        self._queue_ends = time.time() + order.queue_seconds(rental)
        self._told: float | None = None

    def until_end(self, stop: Stop, each_round: Callable[[], None]) -> str:
        complaint = None
        while True:
            try:
                if ending := self._look(stop):
                    return ending
                self.relay()
                each_round()
            except ExpkitError as error:  # a bad minute on this machine must not cost the job
                if isinstance(error, Refused) and self._state == State.WAITING:
                    raise
                if stop.requests or time.time() > self.order.expiry:
                    return STOPPED if stop.requests else DEADLINE
                if complaint != str(error):
                    self.display.complain(complaint := str(error))
            time.sleep(self.order.service.poll_seconds)

    def relay(self) -> None:
        for name, follower in self._logs.items():
            with contextlib.suppress(ExpkitError):
                for data in follower.news():
                    *lines, self._partial[name] = (self._partial[name] + data).split(b"\n")
                    for line in lines:
                        self.display.say(line.decode(errors="replace"))

    def words(self) -> dict[str, str]:
        """What the hosts have said of their end, by file."""
        names = [it for it in self.place.names() if it.startswith(("ended-", "notice-"))]
        return {name: (self.place.store.get(name) or b"").decode().strip() for name in names}

    def _look(self, stop: Stop) -> str | None:
        state, now = self.order.service.state(self.rental), time.time()
        words = self.words()  # after the state, since a host has its say before it goes
        if state == State.UP and self._state != State.UP:
            self.display.say(f"{self.rental.name} is up.")
        self._state = state
        said = set(words.values())
        if any(name.startswith("ended-") for name in words) or state == State.GONE:
            known = [it for it in (PREEMPTED, FAILED, DEADLINE, FINISHED) if it in said]
            return known[0] if known else self._unexplained(stop)
        if state == State.LOST or PREEMPTED in said:
            # The hosts that are left may be saving.
            if not self._saving(ask=PREEMPTED not in said, most=30):
                return PREEMPTED if PREEMPTED in said else self._unexplained(stop)
        elif stop.requests:
            if stop.requests > 1 or not self._saving(True, 60 * self.order.hardware.grace_min):
                return STOPPED
        elif now > (self.order.deadline if state == State.WAITING else self.order.expiry):
            return DEADLINE
        elif state == State.WAITING and now > self._queue_ends:
            self.order.service.leave_queue()
        return None

    def _unexplained(self, stop: Stop) -> str:
        late = time.time() > self.order.deadline
        return STOPPED if stop.requests else DEADLINE if late else LOST

    def _saving(self, ask: bool, most: float) -> bool:
        running = [run for run in self.runs if is_alive(run.store)]
        if self._told is None:
            self._told = time.monotonic()
            for run in running if ask else []:
                ask_to_stop(run.store)
        return bool(running) and time.monotonic() - self._told < most
