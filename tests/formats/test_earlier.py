"""What each release stored must still open. `make.py` writes the fixtures."""

import io
import json
import os
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from expkit.config.composing import Composer
from expkit.data.indexers import index_splits
from expkit.data.shapes import CLASSES
from expkit.data.text.vocabulary import Vocabulary
from expkit.runs import migrations
from expkit.runs.migrations import Migration
from expkit_launchers.staging import open_dataset
from running import at, losses
from using import evaluated, expkit

SHARDS = ["dataset=image_folder", "dataset.path=pictures", "data=wds_local"]
TEXT = ["task=language_model", "dataset.path=text", "dataset.max_length=8"]


def samples(*overrides):
    """The training index, and each of its samples."""
    config = Composer().config(overrides)
    with open_dataset(config) as store:
        index = index_splits(store, config).splits["train"]
        return index, [store.read(*index.span(i)) for i in range(len(index))]


def overwrite(path, data):
    """Its version stays, so whatever was made from it still counts."""
    status = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_status_and_report_read_the_run_and_the_sweep(known, capsys):
    assert expkit("status", "run", "--json") == 0
    standing = json.loads(capsys.readouterr().out)
    assert (standing["status"], standing["steps"]) == ("STOPPED", known["stopped_at"])
    assert expkit("status", "sweep", "--json") == 0
    jobs = json.loads(capsys.readouterr().out)["jobs"]
    assert [job["metrics"]["val/loss"] for job in jobs] == known["sweep_losses"]
    assert expkit("report", "sweep", "run", "--out", "out") == 0
    rows = list(map(json.loads, Path("out/report.jsonl").read_text().splitlines()))
    assert Counter(row["status"] for row in rows) == {"COMPLETE": 2, "STOPPED": 1}
    assert "is damaged" not in Path("out/report.md").read_text()


def test_the_checkpoint_scores_as_it_did(known):
    assert evaluated("run", "scores.json")["metrics"] == pytest.approx(known["scores"], abs=1e-4)


def test_the_stopped_run_goes_on_as_if_it_had_never_stopped(known):
    assert expkit("resume", "run", "trainer.max_time=null") == 0
    assert losses("run") == pytest.approx(known["losses"], abs=1e-3)
    assert at("run").result().data_fingerprint == known["data_fingerprint"]


def test_the_sweeps_jobs_are_recognised_as_done(known, capsys):
    assert expkit("resume", "sweep") == 0
    assert capsys.readouterr().out.count("already complete") == 2


@pytest.mark.parametrize("published", [True, False])
def test_the_shards_give_their_pictures_and_class_names(known, published):
    for path in Path("pictures/shards").glob("*.tar") if published else ():
        overwrite(path, b"no tar" + path.read_bytes()[6:])  # so that a scan would fail
    for path in () if published else Path("pictures/.expkit").rglob("index.json"):
        path.unlink()
    index, pictures = samples(*SHARDS)
    assert index.classes == list(CLASSES) and len(pictures) == 16
    assert all(CLASSES[label] in key for key, label in zip(index.keys, index.labels, strict=True))
    assert {Image.open(io.BytesIO(data)).size for data in pictures} == {(8, 8)}


def test_the_token_file_spells_the_text(known):
    index, spans = samples(*TEXT)
    windows = [index.windows.tokens_of(i, span) for i, span in enumerate(spans)]
    assert not index.local  # the published file, and no new one
    tokenizer = Vocabulary(index.assets).tokenizer
    text = "".join(tokenizer.id_to_token(token) for window in windows for token in window[:-1])
    assert len(text) == 320 and Path("text/train.txt").read_text().startswith(text)


def test_keys_that_were_added_since_take_their_defaults(known):
    for name in ("request.yaml", "config.yaml"):
        tree = at("run").read_tree(name)
        del tree["checkpoint"], tree["augment"]["erase"], tree["data"]["decoded_cache_gb"]
        at("run").write_tree(name, tree)
    assert expkit("resume", "run", "trainer.max_time=null") == 0
    assert losses("run") == pytest.approx(known["losses"], abs=1e-3)


def test_migrations_apply_from_a_requests_own_format_on(known, monkeypatch):
    before = at("run").read_tree("request.yaml")
    renames = {"optimizer.lr": "rates.first", "seed": None, "never.there": "nor.here"}
    later = [
        Migration(renames, targets={before["model"]["_target_"]: "moved.network"}),
        Migration({"rates.first": "rates.peak", "run.repeat": "seed"}),
    ]
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, *later])
    after = at("run").read_tree("request.yaml")
    assert after["rates"] == {"peak": before["optimizer"]["lr"]} and "lr" not in after["optimizer"]
    assert after["model"]["_target_"] == "moved.network" and "nor" not in after
    at("run").write_tree("request.yaml", after)
    assert at("run").read_tree("request.yaml") == after  # or its new `seed` would be removed
