"""HTTP requests over kept connections, at a small cost in CPU, from any thread."""

import http.client
import socket
import ssl
import time
import urllib.request
import weakref
from base64 import b64encode
from collections.abc import Mapping
from email.message import Message
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from expkit.errors import ExpkitError
from expkit.storage.places import is_loopback
from expkit.storage.retries import Transient, Unreached


class Reply(NamedTuple):
    status: int
    headers: Message
    body: bytes


class _LoopbackConnection(http.client.HTTPConnection):
    """Knocks again soon: emulators queue only a few callers, and TCP would wait a second."""

    def connect(self) -> None:
        deadline, patience = time.monotonic() + (self.timeout or 0), 0.005
        while self.sock is None:
            try:
                self.sock = socket.create_connection((self.host, self.port), patience)
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise
                patience = min(2 * patience, 0.05)
        self.sock.settimeout(self.timeout)


class Client:
    """One process's connections to one server."""

    def __init__(self, endpoint: str, stall_s: float) -> None:
        self._endpoint, self._stall_s = endpoint, stall_s
        self._server = urlsplit(endpoint)
        self._tls = ssl.create_default_context() if self._server.scheme == "https" else None
        self.answered = False
        self._idle: list[http.client.HTTPConnection] = []
        weakref.finalize(self, _close_all, self._idle)
        self._loopback = is_loopback(endpoint)
        direct = self._loopback or urllib.request.proxy_bypass(self._server.netloc)
        proxy = None if direct else urllib.request.getproxies().get(self._server.scheme)
        self._proxy = urlsplit(proxy if "://" in proxy else f"//{proxy}") if proxy else None

    def request(self, method: str, target: str, headers: Mapping[str, str]) -> Reply:
        """One try. Raises Transient unless a whole reply arrives."""
        try:
            connection, kept = self._idle.pop(), True
        except IndexError:
            connection, kept = self._new_connection(), False
        try:
            try:
                connection.request(method, target, headers=headers)
                response = connection.getresponse()
            except (ConnectionError, ssl.SSLEOFError):
                if not kept:
                    raise
                connection.close()  # the server had closed it while idle, which is no fault
                connection.request(method, target, headers=headers)
                response = connection.getresponse()
            self.answered = True
            with response:
                reply = Reply(response.status, response.headers, response.read())
        except ssl.SSLCertVerificationError as error:
            raise ExpkitError(
                f"The certificate of {self._endpoint} is not trusted: {error.verify_message}. "
                "Set SSL_CERT_FILE to the authorities to trust."
            ) from None
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise self._failure(error) from None
        self._idle.append(connection)
        return reply

    def _new_connection(self) -> http.client.HTTPConnection:
        first = self._proxy or self._server
        host, port = first.hostname or "", first.port
        if self._loopback and not self._tls:
            return _LoopbackConnection(host, port, timeout=self._stall_s)
        connection = (
            http.client.HTTPSConnection(host, port, timeout=self._stall_s, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=self._stall_s)
        )
        if self._proxy:
            login = unquote(f"{self._proxy.username}:{self._proxy.password}")
            headers = {"Proxy-Authorization": f"Basic {b64encode(login.encode()).decode()}"}
            connection.set_tunnel(self._server.netloc, headers=headers if first.username else {})
        return connection

    def _failure(self, error: Exception) -> Transient:
        if isinstance(error, TimeoutError):
            return Transient(f"{self._endpoint} was silent for {self._stall_s:g} s")
        if isinstance(error, http.client.HTTPException | ConnectionResetError | BrokenPipeError):
            return Transient(f"the connection to {self._endpoint} was cut")
        kind = Transient if self.answered else Unreached
        return kind(f"cannot reach {self._endpoint} ({error})")


def _close_all(connections: list[http.client.HTTPConnection]) -> None:
    for connection in connections:
        connection.close()
