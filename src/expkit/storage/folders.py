"""A local folder seen as a bucket would show it. The emulator uses this too, so no numpy."""

import errno
import os
import stat
import uuid
from pathlib import Path

PARTIAL = ".expkit-part"
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def partial_name(path: str) -> str:
    """A hidden neighbour of `path`, to be written and then renamed."""
    return f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}{PARTIAL}"


def children(folder: str) -> list[str]:
    """Sorted names, a sub-folder's with a slash, less the links that lead back up."""
    names = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() and os.path.isdir(entry):
                    if not _leads_back(entry.path):
                        names.append(entry.name + "/")
                elif entry.is_dir(follow_symlinks=False):
                    names.append(entry.name + "/")
                elif not entry.name.endswith(PARTIAL):
                    names.append(entry.name)
    except OSError as error:
        if error.errno in _ABSENT and not names:
            return []
        raise
    return sorted(names)


def file_stat(path: str) -> os.stat_result | None:
    """None for anything but a file, or a link to one."""
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in _ABSENT:
            return None
        raise
    except ValueError:  # a NUL in the name
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _leads_back(link: str) -> bool:
    """Whether the link's target holds any of the folders on the way to the link."""
    target = Path(link).resolve()
    return any(parent.resolve().is_relative_to(target) for parent in Path(link).parents)
