"""Runs expkit as users do, and reads what it leaves."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import psutil

import expkit
from expkit.runs import checkpoints
from expkit.runs.folder import RunFolder
from expkit.runs.journal import read_journal

EXPKIT = str(Path(sys.executable).with_name("expkit"))
EXACT = ["hardware=cpu", "hardware.precision=32-true", "hardware.threads=1"]


def tiny(root, *, batch_size=6):
    """Overrides for a small model, in fp32, on the pictures under `root`."""
    data = ["dataset=image_folder", f"dataset.path={root}", "dataset.image_size=16"]
    return [*data, f"data.batch_size={batch_size}", "model=small_cnn", *EXACT]


def train(folder, *overrides):
    """One run in this process's fork server, which takes a fraction of a second."""
    (result,) = expkit.train([f"run.dir={folder}", *overrides])
    return result


def command(*words, **options):
    """The installed command, in a process of its own."""
    words = [EXPKIT, *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, timeout=300, **options)


@contextmanager
def started(*words, **options):
    """The installed command, running; its stdout carries its stderr too."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([EXPKIT, *map(str, words)], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return outcome


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))


def at(folder):
    return folder if isinstance(folder, RunFolder) else RunFolder.at(str(folder))


def losses(folder):
    return [row["train/loss"] for row in at(folder).metrics()]


def traced(folder, split="train"):
    """The keys of each step, over all ranks, in slot order."""
    folder, keys = at(folder), defaultdict(list)
    for name in sorted(name for name in folder.names("trace") if name.endswith(".jsonl")):
        for line in map(json.loads, read_journal(folder.store, f"trace/{name}").splitlines()):
            if line["split"] == split:
                keys[line["step"]] += line["keys"]
    return dict(keys)


def tensors(folder, which="last"):
    """All that a checkpoint holds, as bytes by name."""
    from expkit.training.tensor_files import TensorFile

    file = TensorFile(checkpoints.choose(at(folder), which).folder.store)
    loaded = file.fill({name: file.empty(name) for name in file.contents})
    return {name: tensor.numpy().tobytes() for name, tensor in loaded.items()}
