"""A companion process that runs gcsfuse, and unmounts once its parent has finished or died.

Arguments: a scratch folder holding the mount point, a file for gcsfuse's output, and its command.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

MOUNT_POINT = "mount"
EXIT_S = 1.0  # gcsfuse stays for as long as any process has one of its files open


def main(scratch: str, output: str, *command: str) -> None:
    mount = os.path.join(scratch, MOUNT_POINT)
    ending = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    for number in ending:
        signal.signal(number, lambda *_: sys.exit(1))
    with open(output, "ab") as log:
        gcsfuse = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        while not os.path.ismount(mount):
            if gcsfuse.poll() is not None or select.select([sys.stdin], [], [], 0.02)[0]:
                gcsfuse.kill()
                return
        print("ready", flush=True)
        sys.stdin.readline()
    finally:
        for number in ending:
            signal.signal(number, signal.SIG_IGN)
        _unmount(mount)
        with suppress(subprocess.TimeoutExpired):
            gcsfuse.wait(EXIT_S)
        gcsfuse.kill()
        gcsfuse.wait()
        _unmount(mount)  # it may have been in the middle of mounting
        os.rmdir(mount)  # fails on a mount, so that the next line can never reach into a bucket
        shutil.rmtree(scratch)


def unmount_command() -> list[str] | None:
    """Lazy, so that it works while files are open."""
    if os.geteuid() == 0:
        return ["umount", "-l"]
    program = shutil.which("fusermount3") or shutil.which("fusermount")
    return [program, "-uz"] if program else None


def _unmount(mount: str) -> None:
    if command := unmount_command():
        subprocess.run([*command, mount], capture_output=True, check=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
