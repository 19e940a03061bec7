"""What the start-up script runs on each rented host: the machine's jobs, in turn."""

import argparse
import contextlib
import io
import os
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from expkit.commands.arguments import folder_at
from expkit.commands.records import Record
from expkit.config.machine import this_machine
from expkit.config.secrets import scrub
from expkit.errors import ExpkitError, explain
from expkit.runs.folder import REQUEST, RunFolder
from expkit.runs.journal import Journal
from expkit.runs.lease import has_lost_a_host
from expkit.runs.provenance import LAUNCH, RENTED
from expkit.runs.result import Result, Status
from expkit.runs.writer import is_alive
from expkit_launchers import host
from expkit_launchers.cloud.order import ORDER
from expkit_launchers.command import Host, run_command
from expkit_launchers.display import Display
from expkit_launchers.jobs import plan
from expkit_launchers.stopping import Stop

MEETING_SECONDS = 3600.0  # another host may still be installing


class _Output(io.TextIOBase):
    """Stands in for stdout and stderr, so that the launcher can follow them in the bucket."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self.last_words = journal, ""

    def write(self, text: str) -> int:
        self._journal.write(text)
        self.last_words = (self.last_words + text)[-2000:]
        return len(text)


class Agent:
    def __init__(self, arguments: argparse.Namespace, stop: Stop) -> None:
        self.arguments, self.stop, self.rank = arguments, stop, arguments.node_rank
        self.place = folder_at(arguments.place, arguments.overrides)

    @property
    def leaving(self) -> bool:
        """A signal that comes while a job runs goes to that job alone, so a file says it too."""
        return bool(self.stop.requests) or os.path.exists(self.arguments.leaving)

    def run(self) -> None:
        order = self.place.read_json(ORDER)
        name = f"output-{self.rank}.log" if self.rank else "output.log"
        with Journal(self.place.store, name) as journal:
            output = _Output(journal)
            for number, listed in enumerate(order["jobs"]):
                folder = RunFolder.at(listed["run"], self.place.storage)
                if folder.written_status() in (Status.COMPLETE, Status.ERROR):  # before a reboot
                    continue
                if not (address := self._meet(number)):
                    return
                os.environ[RENTED] = "1"
                output.last_words = ""
                with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
                    if len(order["jobs"]) > 1:
                        print(f"\nJob {number + 1} of {len(order['jobs'])} on this machine")
                    self._run(folder, address, listed["cold"])
                journal.flush()
                status = self._settle(folder, output.last_words)
                lost = status == Status.ERROR and has_lost_a_host(folder)
                if status != Status.COMPLETE and (
                    status != Status.ERROR or lost or order["fail_fast"]
                ):
                    return

    def _run(self, folder: RunFolder, address: str, cold: bool) -> None:
        nodes, overrides = self.arguments.nodes, self.arguments.overrides
        launch = folder.read_json(LAUNCH) or {}
        if launch.get("config_dir"):  # its modules came with the working directory
            sys.path.append(
                os.path.abspath(os.path.relpath(launch["config_dir"], launch["directory"]))
            )
        if (folder.read_tree(REQUEST) or {})["task"].get("family") != "command":
            place = ["--node-rank", str(self.rank), "--nodes", str(nodes), "--address", address]
            host.main([folder.url, *place, *["--cold"] * cold, *overrides])
            return
        try:
            ((request, origin),) = Record(folder).requests(overrides, "resume")
            job = plan(request, origin, this_machine())
            run_command(job, self.stop, Display(), host=Host(self.rank, nodes, address))
        except ExpkitError as error:
            print(scrub(explain(error)), file=sys.stderr)

    def _meet(self, number: int) -> str | None:
        """Host 0's address for this job, once every host is ready for it."""
        store, nodes, name = self.place.store, self.arguments.nodes, f"meeting/{number}"
        if self.rank:
            store.write(f"{name}/{self.rank}", b"")
            told = self._wait(lambda: store.stat(f"{name}.txt") is not None, "host 0")
            return (store.get(f"{name}.txt") or b"").decode() if told else None
        if not self._wait(lambda: len(store.list(name)) == nodes - 1, "the other hosts"):
            return None
        with socket.create_server((self.arguments.ip, 0)) as probe:
            address = "{}:{}".format(*probe.getsockname())
        store.write(f"{name}.txt", address.encode())
        return address

    def _wait(self, condition: Callable[[], bool], whom: str) -> bool:
        began = time.monotonic()
        while not self.leaving and not condition():
            if time.monotonic() - began > MEETING_SECONDS:
                raise ExpkitError(f"Gave up waiting for {whom}; see {self.place.url}.")
            time.sleep(0.5)
        return not self.leaving

    def _settle(self, folder: RunFolder, last_words: str) -> Status | None:
        if self.rank:  # the first host to end deletes them all, so none ends before host 0
            self._wait(lambda: folder.written_status() != Status.QUEUED, "host 0")
            while is_alive(folder.store):
                time.sleep(1)
        elif folder.written_status() in (Status.QUEUED, Status.RUNNING) and not self.leaving:
            error = last_words.rpartition("Error: ")[2].strip()
            result = replace(folder.result() or Result(), status=Status.ERROR, error=error)
            folder.write_result(result)
            folder.write_status(Status.ERROR)
        return folder.written_status()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("place", help="the machine's folder in the bucket")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--node-rank", type=int, required=True)
    parser.add_argument("--nodes", type=int, required=True)
    parser.add_argument("--ip", required=True, help="this host's address, for the others")
    parser.add_argument("--leaving", required=True, help="a file that appears when it must end")
    try:
        with Stop().on_signals() as stop:
            Agent(parser.parse_intermixed_args(), stop).run()
    except ExpkitError as error:
        print(scrub(explain(error)), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
