"""Refuses every address but loopback, in the tests and in each Python process that they start."""

import ipaddress
import sys


def is_loopback(host):
    if host in (None, "", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refuse_other_hosts(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if not is_loopback(host.decode() if isinstance(host, bytes) else host):
        raise PermissionError(f"tests may only reach loopback, not {host}")


sys.addaudithook(refuse_other_hosts)
