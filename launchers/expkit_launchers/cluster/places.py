"""Where a launcher stands among those of its job, and how it reaches the first."""

import os
import re
import socket
import struct
from dataclasses import dataclass

import psutil

from expkit.config.devices import processes_per_host
from expkit.config.execution import HardwareConfig
from expkit.config.fields import AUTO
from expkit.config.schedulers import job_name, meeting_point, scheduled
from expkit.config.schema import Config
from expkit.errors import InputError


@dataclass(frozen=True)
class Place:
    """A member is a launcher: one for each host, or each process that a scheduler started."""

    member: int | None  # None: whoever can listen is the first, and the rest come in turn
    members: int
    address: tuple[str, int] | str  # text names a socket of this machine that takes no port
    per_host: int = 1

    def __str__(self) -> str:
        return "this machine" if isinstance(self.address, str) else "{}:{}".format(*self.address)

    def ranks(self, config: Config, member: int) -> range:
        count = processes_per_host(config) // self.per_host
        return range(member * count, (member + 1) * count)

    def listen(self) -> socket.socket:
        if isinstance(self.address, str):
            return socket.create_server(self.address, family=socket.AF_UNIX)
        host, port = self.address
        number = socket.gethostbyname(host)
        # Debian gives a machine's own name this address, where no other host would find it.
        return socket.create_server(("" if number == "127.0.1.1" != host else number, port))

    def connect(self) -> socket.socket:
        if not isinstance(self.address, str):
            return socket.create_connection(
                (socket.gethostbyname(self.address[0]), self.address[1]), timeout=5
            )
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self.address)
            if is_another_user(connection):
                raise PermissionError("another user listens there")
        except OSError:
            connection.close()
            raise
        return connection


def place_of(hardware: HardwareConfig) -> Place | None:
    """None for a launcher that has its jobs to itself."""
    if given := scheduled():
        alone = given.per_host == given.world
        address = f"\0expkit-{os.getuid()}-{job_name(given.by)}" if alone else _address(hardware)
        return Place(given.rank, given.world, address, given.per_host)
    if hardware.nodes == 1 or not (hardware.address and hardware.many_hosts):
        return None
    number = os.environ.get("NODE_RANK") if hardware.node_rank == AUTO else hardware.node_rank
    if number is not None and not (str(number).isdigit() and int(number) < hardware.nodes):
        raise InputError(
            f"This host's number is {number}, but hardware.nodes={hardware.nodes}; "
            f"give hardware.node_rank from 0 to {hardware.nodes - 1}."
        )
    return Place(None if number is None else int(number), hardware.nodes, _address(hardware))


def is_another_user(connection: socket.socket) -> bool:
    """On this machine's socket, whose name has no permissions. Over IP there is no telling."""
    if connection.family != socket.AF_UNIX:
        return False
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return struct.unpack("3i", peer)[1] != os.getuid()


def interface_of(address: str) -> str:
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            return name
    return "lo"  # which answers to all of 127/8


def _address(hardware: HardwareConfig) -> tuple[str, int]:
    given = meeting_point() if hardware.address in (None, AUTO) else hardware.address
    parts = re.fullmatch(r"([\w.-]+):(\d{1,5})", given or "")
    if not (parts and 0 < int(parts[2]) < 1 << 16):
        raise InputError(
            "Several hosts need hardware.address=HOST:PORT, with host 0's name or IPv4 address"
            + (f", not {given}." if given else ", or MASTER_ADDR and MASTER_PORT.")
        )
    return parts[1], int(parts[2])
