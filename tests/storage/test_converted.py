import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import texts
from expkit.config.composing import Composer
from expkit.data import kept_index
from expkit.data.index import Index
from expkit.data.indexers import index_splits
from expkit.runs.folder import RunFolder
from expkit.storage import converted
from expkit.storage.ledger import AUTO_SPARE, BLOCK
from samples import local_store, picture, write_tar


@pytest.fixture
def with_free(monkeypatch):
    """What follows is like a new command, on a disk with so many bytes free."""

    def with_free(nbytes):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=nbytes))
        for name, empty in (("_held", set()), ("_free", {})):
            monkeypatch.setattr(converted, name, empty)

    return with_free


def test_the_longest_idle_go_first_and_none_that_is_held(tmp_path, with_free):
    names = ["tokens/theirs", "unpacked/ours", "tokens/oldest", "unpacked/older", "tokens/newer"]
    copies = [tmp_path / name / "copy" for name in names]
    code = "import sys, pathlib; from expkit.storage.converted import hold; "
    code += "hold(pathlib.Path(sys.argv[1]), sys.argv[2:]); print(flush=True); input()"
    words = [sys.executable, "-c", code, tmp_path, copies[0]]
    with_free(AUTO_SPARE - BLOCK)  # with a new one, two are too many
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        converted.hold(tmp_path, [copies[1]])
        for used, copy in enumerate(copies):
            copy.parent.mkdir(parents=True)
            copy.write_bytes(bytes(BLOCK))
            os.utime(copy.parent, (used, used))
        converted.make_room(tmp_path, BLOCK)
        assert [copy.exists() for copy in copies] == [True, True, False, False, True]
        other.kill()
    with_free(AUTO_SPARE - BLOCK)
    converted.make_room(tmp_path, 0)
    assert [copy.exists() for copy in copies] == [False, True, False, False, True]


def add_tar(root, number):
    members = {f"{number}-{i}.jpg": picture((number, i)) for i in range(20)}
    members = {f"{'ab'[i % 2]}/{name}": data for i, (name, data) in enumerate(members.items())}
    write_tar(root / f"train-{number}.tar.gz", members, compression="gz")
    return ["dataset=image_folder", "data=wds_local", "dataset.train_shards=train-*.tar.gz"]


def add_text(root, number):
    (root / f"train-{number}.txt").write_text(texts.prose(900, seed=number))
    tokenizer = f"dataset.tokenizer={texts.hf_folder(root / 'model', texts.GPT2)}"
    return ["task=language_model", "dataset.max_length=8", tokenizer]


def add_table(root, number):
    texts.write_csv(root / f"train-{number}.csv", texts.labelled_rows(60, seed=number))
    model = ["model=hf", f"model.name={texts.hf_folder(root / 'model')}"]
    return ["task=text_classification", "dataset.max_length=24", *model]


@pytest.mark.parametrize("add", [add_tar, add_text, add_table])
def test_a_run_gets_back_what_other_data_pushed_out(tmp_path, with_free, add):
    def indexed(name):
        (root := tmp_path / name).mkdir(exist_ok=True)
        places = [f"dataset.path={root}", f"storage.cache_dir={tmp_path}/cache"]
        config = Composer().config([*add(root, 1), *places])
        return local_store(root), config, index_splits(local_store(root), config).folders

    def samples(folders):
        indexes = {split: Index.open(folder) for split, folder in folders.items()}
        return {s: [store.read(*it.span(i)) for i in range(len(it))] for s, it in indexes.items()}

    with_free(0)
    store, config, folders = indexed("ours")
    kept_index.keep(run := RunFolder.at(tmp_path / "run"), store, folders)
    before, (copy,) = samples(folders), Index.open(folders["train"]).objects.names
    with_free(0)
    index_splits(store, config)  # as a job that finds it made
    indexed("second")
    assert os.path.exists(copy)
    with_free(0)
    indexed("third")
    assert not os.path.exists(copy)
    add(tmp_path / "ours", 0)  # a run ignores what was added since it began
    again = kept_index.pointed_at(run, store, config, tmp_path / "scratch", same_objects=True)
    assert samples(again) == before and set(before) == {"train", "val"}
