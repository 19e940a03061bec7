"""Damage to what expkit stored gives the right content or an error of expkit's."""

import contextlib
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from expkit.commands.status import describe
from expkit.config.composing import Composer
from expkit.data import kept_index
from expkit.data.indexers import index_splits
from expkit.data.indexing.manifest import recorded_classes
from expkit.errors import InputError
from expkit.formats import TooNew
from expkit.runs import checkpoints
from expkit.runs.folder import RunFolder
from expkit.runs.provenance import read_provenance
from expkit.runs.standing import refuse_newer, standing_of
from expkit.runs.writer import WRITER, sole_writer
from expkit.training.state import final_weights
from fuzz.damage import fuzzed, retyped, spoilt
from samples import local_store


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(max(Path(__file__).parents[1].glob("formats/*.tar.gz"))) as tar:
        tar.extractall(folder, filter="data")
    store = local_store(folder / "sweep/1")
    with sole_writer(store, lambda: None):
        held = store.get(WRITER)
    store.write(WRITER, held)
    return folder


@contextlib.contextmanager
def damaged(data, folder, *patterns, refusal=InputError):
    paths = sorted(path for it in patterns for path in folder.glob(it) if path.is_file())
    path = data.draw(st.sampled_from(paths))
    whole = path.read_bytes()
    ways = spoilt(whole) | retyped(whole) if path.suffix == ".json" else spoilt(whole)
    path.write_bytes(data.draw(ways))
    try:
        with contextlib.suppress(refusal):
            yield
    finally:
        path.write_bytes(whole)


def content(index):
    spans = [index.span(i) for i in range(len(index))]
    places = [(Path(entry.name).suffix, entry.size, start, stop) for entry, start, stop in spans]
    return list(index.keys), index.labels.tolist(), index.classes, places


def indexed(folder, cache, *overrides):
    config = Composer().config([*overrides, f"storage.cache_dir={cache}"])
    return lambda: content(index_splits(local_store(folder), config, ["train"]).splits["train"])


@fuzzed
@given(data=st.data())
def test_a_runs_records_can_be_shown_or_are_named(stored, data):
    run, sweep = RunFolder.at(stored / "run"), RunFolder.at(stored / "sweep")
    readers = [refuse_newer, read_provenance, RunFolder.metrics, checkpoints.latest]
    with damaged(data, stored, "run/*", "run/checkpoints/*/*.json", "sweep/*", "sweep/1/*"):
        for read in (*readers, lambda folder: describe(standing_of(folder))):
            for folder in (run, sweep):
                with contextlib.suppress(InputError):
                    read(folder)


@fuzzed
@given(data=st.data())
def test_a_runs_index_is_right_or_refused(stored, tmp_path_factory, data):
    def read():
        into = tmp_path_factory.mktemp("kept") / "train"
        return content(kept_index.fetch(RunFolder.at(stored / "run"), "train", into))

    whole = read()
    with damaged(data, stored, "run/index/train/*"):
        assert read() == whole


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("pictures", ["dataset=image_folder", "data=wds_local"]),
        ("text", ["task=language_model", "dataset.max_length=8"]),
    ],
)
def test_what_is_cached_or_published_is_right_or_made_again(stored, tmp_path, name, overrides):
    read = indexed(stored / name, tmp_path, *overrides, f"dataset.path={stored / name}")
    whole = read()

    @fuzzed
    @given(st.data())
    def check(data):
        shutil.rmtree(tmp_path / "indexes", ignore_errors=True)
        place, patterns = stored / name, [".expkit/indexes/*/*", ".expkit/tokens/*.json"]
        if data.draw(st.booleans()):
            place, patterns = tmp_path, ["indexes/*/*"]
            read()
        with damaged(data, place, *patterns, refusal=TooNew):
            assert read() == whole

    check()


@fuzzed
@given(data=st.data())
def test_a_shard_manifest_is_read_or_named(stored, data):
    store = local_store(stored / "pictures")
    shards = [entry for entry in store.list("shards") if "train" in entry.name]
    with damaged(data, stored, "pictures/shards/*.json"):
        classes = recorded_classes(store, "shards/train-*.tar", shards)
        assert all(isinstance(name, str) for name in classes or [])


@fuzzed
@given(data=st.data())
def test_a_checkpoint_gives_the_same_tensors_or_is_refused(stored, data):
    checkpoint = checkpoints.latest(RunFolder.at(stored / "run"))
    whole = final_weights(checkpoint)
    with damaged(data, stored, "run/checkpoints/*/.metadata", "run/checkpoints/*/*.distcp"):
        torch.testing.assert_close(final_weights(checkpoint), whole, rtol=0, atol=0)
