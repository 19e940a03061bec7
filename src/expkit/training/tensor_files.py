"""Tensors in torch.distributed.checkpoint's layout, in any Store, read without running code.

torch checks no sum when it loads, so each piece's entry in .metadata gets one more attribute,
`crc32`, which torch's own reader ignores: the running sum of its file before and after it.
"""

import io
import os
import pickle
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor
from torch.distributed.checkpoint.filesystem import FileSystem
from torch.distributed.checkpoint.metadata import Metadata, TensorStorageMetadata
from torch.utils.serialization import config as serialization

from expkit.errors import ExpkitError, InputError
from expkit.runs.journal import local_path
from expkit.storage.store import Store

_MOST_CACHED_BYTES = 16 << 20
_SEAL = b"crc32:"  # after the pickle of .metadata, where torch's own reader does not look
_METADATA = "torch.distributed.checkpoint.metadata"
_ALLOWED = {
    (_METADATA, "ChunkStorageMetadata"),
    (_METADATA, "Metadata"),
    (_METADATA, "MetadataIndex"),
    (_METADATA, "StorageMeta"),
    (_METADATA, "TensorProperties"),
    (_METADATA, "TensorStorageMetadata"),
    (_METADATA, "_MEM_FORMAT_ENCODING"),
    ("torch.distributed.checkpoint.filesystem", "_StorageInfo"),
    ("torch.serialization", "_get_layout"),
    ("torch", "Size"),
}


def write_tensors(store: Store, tensors: dict[str, Tensor], group: dist.ProcessGroup) -> None:
    """All ranks of `group` call it, each with the tensors or shards that it holds."""
    # The sums inside torch's zip archives would be a second pass, and cover only part of them.
    unsummed = serialization.patch({"save.compute_crc32": False})  # type: ignore[attr-defined]
    with _plain_errors(), unsummed:
        dcp.save(tensors, storage_writer=_Writer(store), process_group=group)


class _Writer(dcp.FileSystemWriter):
    def __init__(self, store: Store) -> None:
        super().__init__(".", sync_files=False, per_thread_copy_ahead=0)
        self.fs = self._files = _Files(store)
        self.path = "."

    def write_data(self, plan: Any, planner: Any) -> Any:
        results = super().write_data(plan, planner)
        for piece in (result.storage_data for result in results.wait()):
            sums = self._files.sums[piece.relative_path]
            piece.crc32 = sums[piece.offset], sums[piece.offset + piece.length]
        return results


class TensorFile(dcp.FileSystemReader):
    def __init__(self, store: Store) -> None:
        super().__init__(".")
        self.fs, self._where = _Files(store), store.url
        try:
            with store.open_read(".metadata") as file:
                self._metadata: Metadata = _Unpickler(io.BytesIO(_unsealed(file.read()))).load()
            self.contents: dict[str, Any] = self._metadata.state_dict_metadata
        except Exception as error:  # damaged pickles raise errors of many types
            raise self._unusable(error) from None
        if not all(isinstance(about, TensorStorageMetadata) for about in self.contents.values()):
            raise InputError(f"The checkpoint {store.url} holds more than tensors; it is refused.")

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        return self._metadata

    def empty(self, name: str) -> Tensor:
        about = self.contents[name]
        return torch.empty(about.size, dtype=about.properties.dtype)

    def fill(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Loads into `tensors`, whole or sharded in any way. Ranks need not call it together."""
        # XLA would compile a graph for each piece that is read into one of its tensors.
        staged = {name: self.empty(name) for name, it in tensors.items() if it.device.type == "xla"}
        try:
            with _plain_errors(), warnings.catch_warnings(action="ignore"):
                dcp.load(tensors | staged, storage_reader=self, no_dist=True)
            for name, loaded in staged.items():
                tensors[name].copy_(loaded)
        except Exception as error:
            raise self._unusable(error) from None
        return tensors

    def _slice_file(self, file: Any, sinfo: Any) -> IO[bytes]:
        """Every piece comes through here, and is checked before torch parses it."""
        file.seek(sinfo.offset)
        data = file.read(sinfo.length)
        sums = getattr(sinfo, "crc32", None)  # torch's own tools write none
        if sums and zlib.crc32(data, sums[0]) != sums[1]:
            name = next(key.fqn for key, it in self.storage_data.items() if it is sinfo)
            raise ValueError(f"{name}, in {sinfo.relative_path}, has changed since it was written")
        return io.BytesIO(data)

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"The checkpoint {self._where} cannot be loaded: {str(error).rstrip('.')}. If it is "
            "damaged, restore it from a copy, or delete that folder and use an earlier checkpoint."
        )


def _sealed(data: bytes) -> bytes:
    """One wrong byte in a pickle could ask for any amount of memory, or swap two tensors."""
    return data + _SEAL + zlib.crc32(data).to_bytes(4)


def _unsealed(data: bytes) -> bytes:
    pickled, seal = data[: -len(_SEAL) - 4], data[-len(_SEAL) - 4 : -4]
    if seal == _SEAL and _sealed(pickled) != data:  # torch's own tools write none
        raise ValueError("its .metadata has changed since it was written")
    return data


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("pathlib") and name.endswith("Path"):
            return PurePosixPath  # torch's own tools record where they wrote
        dtype = module == "torch" and isinstance(vars(torch).get(name), torch.dtype)
        if not dtype and (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which could run code")
        return super().find_class(module, name)


class _Uncached(io.RawIOBase):
    """Lets the kernel forget what is on the disk already.

    A checkpoint would push the data set out of the page cache, and filling fresh pages costs
    several times as much as reusing a few.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._cached = file, 0

    def write(self, data: Any) -> int:
        self._cached += (count := self._file.write(data))
        if self._cached > _MOST_CACHED_BYTES:
            self._file.flush()
            os.fdatasync(self._file.fileno())
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._cached = 0
        return count


class _Summed(io.RawIOBase):
    def __init__(self, file: BinaryIO | _Uncached) -> None:
        self._file, self._size = file, 0
        self.sums = {0: 0}  # of all bytes before each place where a write ended

    def write(self, data: Any) -> int:
        count, before = self._file.write(data), self.sums[self._size]
        self._size += count
        self.sums[self._size] = zlib.crc32(data, before)  # releases the GIL
        return count

    def tell(self) -> int:
        return self._size


class _Files(FileSystem):
    def __init__(self, store: Store) -> None:
        self._store = store
        self.sums: dict[str, dict[int, int]] = {}  # by the name of each file written

    @contextmanager
    def create_stream(self, path: str | os.PathLike[str], mode: str) -> Iterator[Any]:
        opener = self._store.open_write if "w" in mode else self._store.open_read
        with opener(str(path)) as file:
            if "w" not in mode:
                yield file
                return
            local = local_path(self._store)
            summed = _Summed(_Uncached(file) if local else file)
            self.sums[str(path)] = summed.sums
            yield summed
            if local:
                file.flush()
                os.fsync(file.fileno())

    def concat_path(self, path: str | os.PathLike[str], suffix: str) -> Path:
        return Path(PurePosixPath(suffix).name)

    def rename(self, path: str | os.PathLike[str], new_path: str | os.PathLike[str]) -> None:
        """Only .metadata is ever renamed."""
        self._store.write(str(new_path), _sealed(self._store.get(str(path)) or b""))
        self._store.delete(str(path))

    def mkdir(self, path: str | os.PathLike[str]) -> None:
        """Writing makes the folders."""

    def exists(self, path: str | os.PathLike[str]) -> bool:
        return False  # whatever a killed save left is written over


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except dcp.CheckpointException as error:  # no Exception, and full of tracebacks
        rank, (cause, _) = min(error.failures.items())
        raise ExpkitError(f"{cause}{f' (rank {rank})' * bool(rank)}") from None
