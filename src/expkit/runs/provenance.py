"""What made a run: the command, the code, the packages and the machine."""

import contextlib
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
from expkit.config.secrets import conceal, scrub
from expkit.formats import load_values
from expkit.runs.folder import CONFIG, PROVENANCE, REQUEST, RunFolder

FORMAT = 1
MOST_DIFF_BYTES = 1 << 20
MOST_UNTRACKED = 1000
_NOT_INSTALLED = ":(top,exclude)*/site-packages/*"  # a virtual environment that git doesn't ignore
_NOT_RECORDS = [
    f":(top,exclude,glob)**/{name}"
    for name in (REQUEST, CONFIG, "hparams.yaml", "multirun.yaml", ".hydra/*", "meta.yaml")
]
SECRET_FILES = (  # how their names end
    *(".env", ".env.*", ".envrc", ".pem", ".key", "netrc", "credentials", ".pypirc", ".p12"),
    *(".npmrc", ".boto", ".s3cfg", "kaggle.json", "token", "token.txt", "token.json", "key.txt"),
    *(f"{word}*.{kind}" for word in ("secret", "credential") for kind in ("*ml", "json", "txt")),
)
_NEVER_RECORDED = [f":(top,exclude,icase)*{pattern}" for pattern in SECRET_FILES]
LAUNCH = "cloud/launch.json"
RENTED = "EXPKIT_RENTED"  # set on a rented host, whose copy of the code has no history


def read_provenance(folder: RunFolder) -> dict[str, Any] | None:
    text = folder.store.get(PROVENANCE)
    return load_values(text, folder.store.url_of(PROVENANCE), FORMAT) if text else None


def record_provenance(
    folder: RunFolder, origin: dict[str, Any], hardware: str, storage: dict[str, Any]
) -> None:
    """The record is of the latest start; those before it move to its `earlier` list."""
    before = read_provenance(folder) or {}
    earlier = [*before.pop("earlier", []), before] if before else []
    record = provenance(origin, hardware, storage)
    launch = folder.read_json(LAUNCH) if RENTED in os.environ else None
    folder.write_json(PROVENANCE, record | (launch or {}) | {"earlier": earlier})


def record_launch(folder: RunFolder, origin: dict[str, Any]) -> None:
    """The part of the record that only the launching machine knows."""
    record = provenance(origin, "", {})
    ours = ("command", "overrides", "config_dir", "directory", "git", "code")
    folder.write_json(LAUNCH, {key: record[key] for key in ours})


def provenance(origin: dict[str, Any], hardware: str, storage: dict[str, Any]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "command": shlex.join(map(scrub, origin["command"])),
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
        "storage": conceal("storage", storage),
    }


def code_digest() -> str:
    """Changes with expkit's source, and with the Python files under the working directory."""
    listed = _listed("--cached", "--others", "--", "*.py")
    ours = sorted(Path(expkit.__file__).parent.rglob("*.py"))
    return _digest([*ours, *sorted(Path().glob("*.py") if listed is None else map(Path, listed))])


def unignored() -> list[str] | None:
    """The files under the working directory that git doesn't ignore; None outside a repository."""
    return _listed("--cached", "--others", "--", ".")


def _digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with contextlib.suppress(OSError):  # deleted, or not ours to read
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _git_state() -> dict[str, Any] | None:
    if (found := _git("rev-parse", "HEAD", "--show-toplevel")) is None:
        return None
    commit, top = found.removesuffix("\n").split("\n", 1)
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/")
    diff = _git("diff", *plain, "HEAD", "--", ":/", *_NEVER_RECORDED) or ""
    if len(diff) > MOST_DIFF_BYTES:  # at a line's end, since half a secret would not be recognised
        diff = diff[: diff.rfind("\n", 0, MOST_DIFF_BYTES) + 1] + "[cut]\n"
    sources = [f":/*.{kind}" for kind in ("py", "yaml", "yml", "sh")]
    names = (
        _listed("--others", "--full-name", "--", *sources, *_NOT_RECORDS, *_NEVER_RECORDED) or []
    )
    untracked = {scrub(name): _digest([Path(top, name)]) for name in names[:MOST_UNTRACKED]}
    return {"commit": commit, "diff": scrub(diff), "untracked": untracked}


def _listed(*arguments: str) -> list[str] | None:
    names = _git("ls-files", "-z", "--exclude-standard", *arguments, _NOT_INSTALLED)
    return None if names is None else names.split("\0")[:-1]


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
    found = [package.metadata for package in importlib.metadata.distributions()]
    # Of two copies, the first on the path is the one that gets imported.
    versions = {about["Name"]: about["Version"] for about in reversed(found) if "Name" in about}
    return dict(sorted(versions.items()))
