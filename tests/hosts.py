"""Hosts for tests: processes on loopback, or network namespaces with no route to anything else."""

import ctypes
import os
import secrets
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from buckets import served_bucket
from needs import need, need_program

TESTS = Path(__file__).parent


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return "{}:{}".format(*server.getsockname())


def cluster(address=None, nodes=2):
    address = address or free_address()
    return ["hardware=cluster", f"hardware.nodes={nodes}", f"hardware.address={address}"]


@contextmanager
def running(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, words)), **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process, code):
    """Its output, once it has exited with `code`."""
    output = process.communicate(timeout=300)[0]
    assert process.returncode == code, output
    return output


@dataclass
class Host:
    namespace: str
    address: str
    disk: Path  # its own, which it sees at `mount`
    mount: Path

    def run(self, *words):
        """Without the loopback guard, since the only other address is the other host's."""
        script = 'mount --bind "$0" "$1" && cd "$1" && shift && exec "$@"'
        inside = ["ip", "netns", "exec", self.namespace, "sh", "-c", script, self.disk, self.mount]
        own = {"PYTHONPATH": str(TESTS), "XDG_CACHE_HOME": str(self.mount / "cache")}
        return running(*inside, *words, env=os.environ | own)

    @contextmanager
    def bucket(self, folder):
        """On this host's loopback, so that it counts this host's bytes alone."""

        def serve(stack):
            with open(f"/run/netns/{self.namespace}") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0  # this thread only
            return stack.enter_context(served_bucket(folder))

        with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
            yield thread.submit(serve, stack).result()


@contextmanager
def two_hosts(root):
    need_program("ip")
    need(os.geteuid() == 0, "network namespaces need root")
    name, mount = f"expkit-{secrets.token_hex(4)}", root / "disk"
    hosts = [Host(f"{name}-{i}", f"10.77.0.{i + 1}", root / f"host{i}", mount) for i in (0, 1)]
    mount.mkdir()
    with ExitStack() as stack:
        for host in hosts:
            host.disk.mkdir()
            _ip(f"netns add {host.namespace}")
            stack.callback(_ip, f"netns delete {host.namespace}")
        first, second = (host.namespace for host in hosts)
        _ip(f"link add eth0 netns {first} type veth peer name eth0 netns {second}")
        for host in hosts:
            for step in (f"address add {host.address}/24 dev eth0", "link set eth0 up"):
                _ip(f"-n {host.namespace} {step}")
            _ip(f"-n {host.namespace} link set lo up")
        yield hosts


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)
