"""Starts each contender in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
EXPKIT = Path(sys.executable).with_name("expkit")
_PEERS_PYTHON = ROOT / ".venv-bench/bin/python"
PEERS_PYTHON = _PEERS_PYTHON if _PEERS_PYTHON.exists() else Path(sys.executable)
_NO_CALLING_HOME = {
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "1",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}",
}


class Failed(Exception):
    pass


def execute(*words, gpu=False, env=None, cwd=None, status=0, watch=None):
    """Returns the standard output. `watch` is called with the process's id while it runs."""
    hidden = {} if gpu else {"CUDA_VISIBLE_DEVICES": ""}
    usual = {"PYTHONPATH": str(HERE), "PYTHONDONTWRITEBYTECODE": ""}
    env = os.environ | _NO_CALLING_HOME | usual | hidden | (env or {})
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": errors}
        with subprocess.Popen(list(map(str, words)), env=env, cwd=cwd, **streams) as process:
            while watch and process.poll() is None:
                watch(process.pid)
                time.sleep(0.25)
        out.seek(0), errors.seek(0)
        printed, complaint = out.read(), errors.read()
    if process.returncode != status:
        last = (complaint.strip() or printed.strip() or "no output").splitlines()[-1]
        raise Failed(f"status {process.returncode}: {last[:300]}")
    return printed


def wall_seconds(*words, **how):
    began = time.perf_counter()
    execute(*words, **how)
    return time.perf_counter() - began


def call(function, *, python=PEERS_PYTHON, env=None, **arguments):
    """Runs `module.function` from this folder, and returns its value."""
    words = python, HERE / "call.py", function, json.dumps(arguments, default=str)
    printed = execute(*words, gpu=arguments.get("device") == "cuda", env=env)
    return json.loads(printed.splitlines()[-1])


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="expkit-bench-") as folder:
        yield Path(folder)


def train(*overrides, **how):
    """The result of `expkit train`. Its cache starts empty, unless the overrides name one."""
    from expkit.runs.result import Result

    with scratch() as folder:
        cache = [f"storage.cache_dir={folder}/cache"]
        named = any(it.startswith("storage.cache_dir=") for it in overrides)
        execute(
            EXPKIT, "train", f"run.dir={folder}/run", *([] if named else cache), *overrides, **how
        )
        return Result.from_json((folder / "run/result.json").read_text(), "result.json")


def rate(epochs):
    return sum(it.samples for it in epochs) / sum(it.seconds for it in epochs)
