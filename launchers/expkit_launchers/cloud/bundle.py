"""The code that goes to the hosts: expkit, the working directory, and pinned requirements."""

import functools
import gzip
import hashlib
import importlib.metadata
import io
import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

import expkit
import expkit_launchers
from expkit.config.composing import CONF
from expkit.config.schema import Config
from expkit.config.secrets import holds_token
from expkit.errors import InputError
from expkit.runs.folder import REQUEST
from expkit.runs.provenance import SECRET_FILES, unignored
from expkit.runs.sweep import MANIFEST
from expkit.storage import places
from expkit_launchers.cloud.script import without_secrets

MOST_BYTES, MOST_FILE_BYTES = 100 << 20, 1 << 20
_SOURCE = {".py", ".sh", ".yaml", ".yml", ".toml", ".cfg"}  # all that goes, where there is no git
_DATA = re.compile(
    r"\.(jpe?g|png|webp|bmp|gif|tiff?|tar|t?gz|zip|zst|parquet|arrow|[ct]sv|jsonl|np[yz]|pth?|ckpt"
    r"|safetensors|bin|onnx|h5|pkl|wav|mp[34]|pyc)$",
    re.I,
)
_KEY = re.compile(rb"PRIVATE KEY( BLOCK)?-----(\\n|\s)+[A-Za-z0-9+/]{20}")
_BUILT_FOR_TORCH = ("torch", "triton", "nvidia-", "cuda-")
_Members = dict[str, tuple[bytes, int]]  # each file's content, and whether it is executable


@dataclass(frozen=True)
class Bundle:
    data: bytes
    files: list[str]  # of the working directory

    @property
    def name(self) -> str:
        """The same code has the same name, and so is uploaded once."""
        return f"{hashlib.sha256(self.data).hexdigest()[:24]}.tar.gz"


def bundles(machines: list[list[Config]]) -> list[Bundle]:
    """For each machine's jobs: the same code, with the requirements of those jobs alone."""
    own = list(_own_files([config for configs in machines for config in configs]))
    code, names = _code(own), sorted(map(str, own))

    @functools.cache
    def packed(wanted: bytes, pins: bytes) -> Bundle:
        lists = {"requirements.txt": (wanted, 0), "constraints.txt": (pins, 0)}
        return Bundle(_archive(code | lists), names)

    def text(lines: list[str]) -> bytes:
        return "".join(f"{without_secrets(it)}\n" for it in lines).encode()

    return [packed(*map(text, requirements(configs))) for configs in machines]


def _code(own: list[Path]) -> _Members:
    if sum(path.stat().st_size for path in own) > MOST_BYTES:
        raise InputError(
            f"{os.getcwd()} holds over {MOST_BYTES >> 20} MB to send to the hosts; "
            "list what is not code in .gitignore, or start from your project's folder."
        )
    files = {f"work/{path}": path for path in own}
    for name, folder in (
        ("expkit", Path(expkit.__file__).parent),
        ("expkit/conf", CONF),
        ("expkit_launchers", Path(expkit_launchers.__file__).parent),
    ):
        sources = (it for it in folder.rglob("*") if it.is_file() and it.suffix != ".pyc")
        files |= {f"lib/{name}/{path.relative_to(folder)}": path for path in sources}
    members = {
        name: (path.read_bytes(), path.stat().st_mode & 0o111) for name, path in files.items()
    }
    about = importlib.metadata.distribution("expkit")
    described = (about.read_text("METADATA") or "").partition("\n\n")[0]
    members[f"lib/expkit-{about.version}.dist-info/METADATA"] = f"{described}\n".encode(), 0
    return members


def _archive(members: _Members) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, (data, executable) in sorted(members.items()):
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755 if executable else 0o644
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(packed.getvalue(), 4, mtime=0)


def requirements(configs: list[Config]) -> tuple[list[str], list[str]]:
    """What to install, and the versions that this machine has of that and of all it may need."""
    learners = [config for config in configs if config.task.family != "command"]
    on_tpu = any(config.hardware.accelerator == "tpu" for config in learners)
    extras = {"", *(config.task.kind for config in learners)}
    if on_tpu or any(config.strategy.name == "xla" for config in learners):
        extras.add("xla")
    wanted = []
    for requirement in map(Requirement, importlib.metadata.requires("expkit") or []):
        marker, requirement.marker = requirement.marker, None
        if not marker or any(marker.evaluate({"extra": extra}) for extra in extras):
            wanted.append(requirement)
    more = {it for config in configs for it in (*config.hardware.pip, config.logger.needs) if it}
    try:
        wanted += map(Requirement, sorted(more))
    except InvalidRequirement as error:
        raise InputError(f"hardware.pip holds no requirement:\n{error}") from None
    if on_tpu:
        wanted.append(Requirement("torch-xla[tpu]"))  # brings libtpu
    pins = _installed()
    for requirement in wanted:
        name = canonicalize_name(requirement.name)
        if name in pins and (requirement.url or pins[name] not in requirement.specifier):
            freed = _BUILT_FOR_TORCH if name == "torch" else ()
            pins = {it: pins[it] for it in pins if it != name and not it.startswith(freed)}
    return list(map(str, wanted)), [f"{name}=={pins[name]}" for name in sorted(pins)]


@functools.cache
def _installed() -> dict[str, str]:
    """Versions by name, of what came from an index. The first on the path counts."""
    packages = reversed(list(importlib.metadata.distributions()))
    found = (it.metadata for it in packages if not it.read_text("direct_url.json"))
    return {
        canonicalize_name(about["Name"]): about["Version"].partition("+")[0]
        for about in found
        if "Name" in about
    }


def _own_files(configs: list[Config]) -> Iterator[Path]:
    listed = unignored()
    paths = list(_walk() if listed is None else map(Path, listed))
    paths += [it for top in paths if (top / ".git").exists() for it in _walk(top)]  # submodules
    behind = {path.parent for path in paths if path.name in (REQUEST, MANIFEST)} | {Path("outputs")}
    for config in configs:
        data = os.path.join(config.storage.local_dir or "", config.dataset.path or "")
        for place in filter(None, (data, config.run.dir, config.storage.cache_dir)):
            behind |= set() if places.is_url(place) else {Path(os.path.relpath(place))}
    behind.discard(Path())
    for path in paths:
        if not path.is_file() or not behind.isdisjoint(path.parents) or _DATA.search(path.name):
            continue
        names = (str(path).lower(), path.resolve().name.lower())
        if any(fnmatch(name, f"*{pattern}") for name in names for pattern in SECRET_FILES):
            continue
        small = path.stat().st_size <= MOST_FILE_BYTES
        if small or path.suffix == ".py":
            text = path.read_bytes()
            if not (_KEY.search(text) or holds_token(text.decode(errors="replace"))):
                yield path


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _walk(top: Path = Path()) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = [it for it in inner if it[0] != "." and not _is_environment(Path(folder, it))]
        yield from (Path(folder, name) for name in names if Path(name).suffix in _SOURCE)
