"""Makes this launcher the leader or a follower, for the length of a command."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from expkit.config.schema import Config
from expkit.errors import InputError
from expkit_launchers.cluster.follower import Follower
from expkit_launchers.cluster.leader import Leader
from expkit_launchers.cluster.places import place_of

_leader: ContextVar[Leader | None] = ContextVar("leader", default=None)


@contextlib.contextmanager
def joined(common: Config) -> Iterator[Leader | Follower | None]:
    """None where there are no others. Inside a leader's block, it gives that leader again."""
    if _leader.get() or not (place := place_of(common.hardware)):
        yield _leader.get()
        return
    listener = None
    try:
        listener = None if place.member else place.listen()
    except OSError as error:
        if place.member == 0:
            raise InputError(
                f"Host 0 cannot listen at {place}: {error.strerror}. Give hardware.address as one "
                "of its own addresses, with a free port."
            ) from None
    if not listener:
        yield Follower(place, common)
        return
    token = _leader.set(leader := Leader(place, listener, common))
    try:
        yield leader
    except BaseException as error:
        leader.error = error
        raise
    finally:
        _leader.reset(token)
        leader.close()
