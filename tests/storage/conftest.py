import os
import random
import subprocess
import sys
import time

import psutil
import pytest


@pytest.fixture
def fill():
    """Writes seeded files of the given sizes, and returns their contents by name."""

    def write(folder, sizes, seed=0):
        generator = random.Random(seed)
        contents = {name: generator.randbytes(size) for name, size in sizes.items()}
        for name, data in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return contents

    return write


@pytest.fixture
def overwrite():
    """Gives a file other bytes of the same length, and a time that is surely another."""

    def write(path):
        status = path.stat()
        path.write_bytes(data := bytes(255 - byte for byte in path.read_bytes()))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))
        return data

    return write


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait


@pytest.fixture
def killed_launcher(eventually):
    """Opens a storage in another process, signals that, and waits for all its children to end."""

    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def run(storage, path, signal):
        script = (
            "import signal, time\n"
            "from expkit.config.storage import StorageConfig\n"
            "from expkit.storage.opening import open_storage\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"with open_storage({storage!r}, {str(path)!r}, cold=True) as store:\n"
            "    store.read(entry := store.list()[0])\n"
            "    held = store.open_read(entry.name)\n"
            "    print(store.url, flush=True)\n"
            "    time.sleep(60)\n"
        )
        with subprocess.Popen(
            [sys.executable, "-c", script], stdout=subprocess.PIPE, start_new_session=True
        ) as launcher:
            url = launcher.stdout.readline().decode().strip()
            children = psutil.Process(launcher.pid).children(recursive=True)
            os.killpg(launcher.pid, signal)
        assert url and children
        eventually(lambda: not any(map(alive, children)))
        return url

    return run
