import os
import subprocess
import sys
import time

from expkit.data.indexing import ageing
from samples import class_folders

HOLDER = """import pathlib, sys
from expkit.data.indexing.ageing import hold
hold(pathlib.Path(sys.argv[1])), print(flush=True), input()"""


def test_old_indexes_go_beyond_the_bound_but_never_one_in_use(root, cache, index, monkeypatch):
    def stored(name, days):
        (folder := cache / "indexes" / name).mkdir(parents=True, exist_ok=True)
        (folder / "index.json").touch()
        os.utime(folder, (time.time() - days * 86400,) * 2)
        return folder

    monkeypatch.setattr(ageing, "MOST_BYTES", 3 * ageing.LEAST_BYTES)
    fresh, within = stored("fresh", 0.5), stored("within", 2)
    beyond, held = stored("beyond", 3), stored("held", 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, held], **pipes) as holder:
        holder.stdout.readline()
        stored("held", 9)
        class_folders(root, train=2)
        ours = index(val=None, val_fraction=0).folders["train"]
        assert [it.exists() for it in (fresh, within, held, beyond)] == [True, True, True, False]
        holder.communicate(b"\n")
    monkeypatch.setattr(ageing, "MOST_BYTES", 0)
    os.utime(ours, (0, 0))
    ageing.prune(cache / "indexes")
    assert {it for it in (cache / "indexes").iterdir() if it.is_dir()} == {fresh, ours}
