"""What made a run: the command, the code, the packages and the machine."""

import functools
import hashlib
import importlib.metadata
import os
import platform
import shlex
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

import expkit
from expkit.config.secrets import scrub
from expkit.runs.folder import PROVENANCE, RunFolder

FORMAT = 1
MOST_DIFF_BYTES = 1 << 20
_CODE = ("*.py", "*.yaml", "*.yml")
_NEVER_RECORDED = [
    f":(top,exclude,icase){pattern}"
    for pattern in ("*.env", "*.env.*", "*.pem", "*.key", "*netrc", "*credential*", "*secret*.*l")
]


def record_provenance(
    folder: RunFolder, origin: dict[str, Any], hardware: str, storage: dict[str, Any]
) -> None:
    """The record is of the latest start; those before it move to its `earlier` list."""
    before = folder.read_json(PROVENANCE) or {}
    earlier = [*before.pop("earlier", []), before] if before else []
    record = provenance(origin, hardware, storage)
    folder.write_json(PROVENANCE, record | {"earlier": earlier})


def provenance(origin: dict[str, Any], hardware: str, storage: dict[str, Any]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "command": scrub(shlex.join(origin["command"])),
        "overrides": [scrub(override) for override in origin["overrides"]],
        "config_dir": origin["config_dir"],
        "directory": os.getcwd(),
        "time": time.time(),
        "git": _git_state(),
        "code": code_digest(),
        "python": platform.python_version(),
        "packages": _packages(),
        "host": socket.gethostname(),
        "platform": platform.platform(),
        "hardware": hardware,
        "storage": storage,
    }


def code_digest() -> str:
    """Changes with expkit's source, and with the code and configs of the repository around us."""
    listed = _git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", "*.py")
    tracked = _git("ls-files", "-z", "--", *_CODE[1:])  # untracked YAML may be runs' own records
    names = f"{listed or ''}{tracked or ''}".split("\0")
    ours = sorted(Path(expkit.__file__).parent.rglob("*.py"))
    theirs = sorted(Path().glob("*.py") if listed is None else map(Path, filter(None, names)))
    digest = hashlib.sha256()
    for path in ours + theirs:
        if path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _git_state() -> dict[str, str] | None:
    if (commit := _git("rev-parse", "HEAD")) is None:
        return None
    diff = scrub(_git("diff", "--no-ext-diff", "HEAD", "--", *_NEVER_RECORDED) or "")
    if len(diff) > MOST_DIFF_BYTES:
        diff = diff[:MOST_DIFF_BYTES] + "\n[cut]\n"
    return {"commit": commit.strip(), "diff": diff}


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments], capture_output=True, text=True,
            errors="replace", check=True,
        )  # fmt: skip
    except (OSError, subprocess.CalledProcessError):  # no git, or no repository
        return None
    return done.stdout


@functools.cache
def _packages() -> dict[str, str]:
    found = (package.metadata for package in importlib.metadata.distributions())
    return dict(sorted((str(about["Name"]), about["Version"]) for about in found))
