"""Small data sets on disk, for any test to build."""

import io
import random
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from PIL import Image

from expkit.config.storage import StorageConfig
from expkit.storage.opening import store_at
from expkit.storage.store import Store


def picture(seed: object = 0, size: tuple[int, int] = (16, 16), format: str = "JPEG") -> bytes:
    """Noise that differs with the seed."""
    pixels = random.Random(str(seed)).randbytes(3 * size[0] * size[1])
    out = io.BytesIO()
    Image.frombytes("RGB", size, pixels).save(out, format)
    return out.getvalue()


def write_files(root: Path, files: Mapping[str, bytes | str] | Iterable[str]) -> Path:
    """Given names alone, each file is a picture of its own."""
    if not isinstance(files, Mapping):
        files = {name: picture(name) for name in files}
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def class_folders(root: Path, classes: Sequence[str] = ("cat", "dog"), **per_class: int) -> Path:
    """`class_folders(root, train=4, val=2)` writes `train/cat/0.jpg` and so on."""
    names = (
        f"{split}/{name}/{i}.jpg"
        for split, count in per_class.items()
        for name in classes
        for i in range(count)
    )
    return write_files(root, names)


def write_tar(
    path: Path,
    members: Mapping[str, bytes | str] | Iterable[tuple[str, bytes | str]],
    *,
    compression: str = "",
    format: int = tarfile.PAX_FORMAT,
) -> Path:
    """A name that ends in a slash is a directory entry."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, f"w:{compression}", format=format) as tar:
        for name, content in members.items() if isinstance(members, Mapping) else members:
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            member.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            tar.addfile(member, io.BytesIO(data))
    return path


def wds_shards(
    root: Path, classes: int = 2, size: tuple[int, int] = (16, 16), **shard_sizes: Sequence[int]
) -> Path:
    """`wds_shards(root, train=[5, 1])` writes two shards, with keys from `train00000` on."""
    for split, counts in shard_sizes.items():
        first = 0
        for number, count in enumerate(counts):
            members: dict[str, bytes | str] = {}
            for i in range(first, first + count):
                members[f"{split}{i:05d}.jpg"] = picture((split, i), size)
                members[f"{split}{i:05d}.cls"] = str(i % classes)
            write_tar(root / "shards" / f"{split}-{number:06d}.tar", members)
            first += count
    return root


def local_store(root: Path) -> Store:
    return store_at(str(root), StorageConfig())
