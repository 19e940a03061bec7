"""The real libraries, each writing to the run's folder."""

import importlib.util
import sqlite3
from contextlib import closing

import pytest

from needs import need
from running import at, losses, tiny, train

pytestmark = pytest.mark.slow

# W&B's own program is beyond the suite's guard, so it also gets a proxy that leads nowhere.
OFFLINE = (
    "hardware.env={WANDB_MODE:offline,WANDB_ERROR_REPORTING:'false',MLFLOW_DISABLE_TELEMETRY:'true',"
    "HTTPS_PROXY:'http://127.0.0.1:9',HTTP_PROXY:'http://127.0.0.1:9',NO_PROXY:''}"
)


def train_and_continue(folder, pictures, logger):
    need(importlib.util.find_spec(logger), "run `make install`")
    for steps in (2, 4):
        train(folder, *tiny(pictures), f"logger={logger}", OFFLINE, f"trainer.max_steps={steps}")
    return at(folder).read_json("logger.json")[logger]


def test_mlflow_keeps_one_run_through_a_resume(tmp_path, pictures):
    name = train_and_continue(tmp_path, pictures, "mlflow")
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        ask = database.execute
        assert ask("select run_uuid, status from runs").fetchall() == [(name, "FINISHED")]
        rows = ask("select value from metrics where key = 'train/loss' order by step").fetchall()
        assert [value for (value,) in rows] == pytest.approx(losses(tmp_path))
        assert ask("select value from params where key = 'data/batch_size'").fetchall() == [("6",)]


def test_wandb_keeps_one_id_through_a_resume(tmp_path, pictures):
    name = train_and_continue(tmp_path, pictures, "wandb")
    files = sorted(tmp_path.glob("wandb/offline-run-*/run-*.wandb"))
    assert [file.name for file in files] == [f"run-{name}.wandb"] * 2
    first, second = (file.read_bytes() for file in files)
    assert b"small_cnn" in first
    for written, loss in zip((first, first, second, second), losses(tmp_path), strict=True):
        assert repr(loss)[:10].encode() in written
