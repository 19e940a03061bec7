"""Gives each process its own cores. Linux then takes its memory from their NUMA node."""

from pathlib import Path

_CPUS = Path("/sys/devices/system/cpu")


def cores_of(cores: set[int], process: int, processes: int, cpus: Path = _CPUS) -> set[int]:
    """An even share, cut so that NUMA nodes and the threads of a core stay together."""

    def position(core: int) -> tuple[int, str, int]:
        folder = cpus / f"cpu{core}"
        node = min((int(path.name[4:]) for path in folder.glob("node[0-9]*")), default=0)
        siblings = folder / "topology/thread_siblings"
        return node, siblings.read_text() if siblings.exists() else "", core

    ordered = sorted(cores, key=position)
    start, stop = (len(ordered) * place // processes for place in (process, process + 1))
    return set(ordered[start : max(stop, start + 1)])
