import contextlib
import os
import pickle
import random
import shutil
import signal
import time

import pytest

import expkit
from buckets import writable_bucket
from expkit import ExpkitError, InputError
from expkit.cli import main
from expkit.runs import checkpoints
from expkit.runs.folder import RunFolder
from faults import at_step
from running import (
    alive,
    at,
    descendants,
    losses,
    started,
    tensors,
    tiny,
    traced,
    train,
    wait_until,
)
from samples import picture

NOISY = ["model._target_=faults.noisy_net", "optimizer.ema_decay=0.9", "data.trace=true"]


def interrupted(folder, overrides, monkeypatch):
    monkeypatch.setenv("FAULTS", "on")
    with pytest.raises(ExpkitError) as raised:
        train(folder, *overrides)
    monkeypatch.setenv("FAULTS", "off")
    return str(raised.value)


def assert_identical(folder, reference):
    assert at(folder).metrics() == at(reference).metrics()
    assert tensors(folder) == tensors(reference)
    assert tensors(folder, "best") == tensors(reference, "best")
    assert traced(folder) == traced(reference)
    assert traced(folder, "val") == traced(reference, "val")
    ours, theirs = at(folder).result(), at(reference).result()
    assert (ours.status, ours.steps) == ("COMPLETE", theirs.steps)
    assert (ours.data_fingerprint, ours.metrics) == (theirs.data_fingerprint, theirs.metrics)
    assert [epoch.samples for epoch in ours.epochs] == [epoch.samples for epoch in theirs.epochs]


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("spread", ["single 1", "ddp 3", "fsdp 2"])
@pytest.mark.parametrize(
    "fault",
    [("terminate", 7), ("die", 15), ("terminate", 6, 0, "val"), ("terminate", 18, 0, "val")],
    ids=["stopped", "killed", "stopped in validation", "stopped in the last validation"],
)
def test_a_resumed_run_is_bit_identical(tmp_path, pictures, monkeypatch, spread, fault):
    strategy, devices = spread.split()
    run = [*tiny(pictures), *NOISY, f"strategy={strategy}", f"hardware.devices={devices}"]
    run += ["trainer.max_epochs=3", "checkpoint.every_steps=4", at_step(*fault)]
    message = interrupted(tmp_path / "broken", run, monkeypatch)
    stopped = fault[0] == "terminate"
    assert f"expkit resume {tmp_path}/broken" in message if stopped else "SIGKILL" in message
    assert (tmp_path / "broken/status.txt").read_text() == ("STOPPED\n" if stopped else "ERROR\n")
    assert checkpoints.latest(at(tmp_path / "broken")).step >= (fault[1] if stopped else 4)
    train(tmp_path / "broken", *run)
    train(tmp_path / "whole", *run)
    assert_identical(tmp_path / "broken", tmp_path / "whole")
    assert (tmp_path / "broken/metrics.csv").read_text().count("\n") == 1 + 18


@pytest.mark.parametrize("other", [["strategy=ddp", "hardware.devices=3"], ["strategy=single"]])
def test_fsdp_resumes_under_another_strategy(tmp_path, pictures, monkeypatch, other):
    run = [*tiny(pictures), "data.trace=true", "strategy=fsdp", "hardware.devices=2"]
    run += ["trainer.max_epochs=3", at_step("terminate", 3, rank=1), "checkpoint.every_steps=4"]
    interrupted(tmp_path / "broken", run, monkeypatch)
    assert main(["resume", str(tmp_path / "broken"), *other, "data.workers=1"]) == 0
    whole = train(tmp_path / "whole", *run)
    result = at(tmp_path / "broken").result()
    assert result.world_size == (3 if len(other) == 2 else 1)
    assert result.data_fingerprint == whole.data_fingerprint
    assert traced(tmp_path / "broken") == traced(tmp_path / "whole")
    assert losses(tmp_path / "broken") == pytest.approx(losses(tmp_path / "whole"), abs=1e-4)


def test_a_finished_run_is_left_alone_and_refuses_other_settings(tmp_path, pictures):
    run = [*tiny(pictures), "trainer.max_epochs=1"]
    first = train(tmp_path, *run)
    before = snapshot(tmp_path)
    assert train(tmp_path, *run, "data.workers=2").metrics == first.metrics
    assert main(["resume", str(tmp_path)]) == 0
    with pytest.raises(InputError, match=r"seed: 0 -> 1\n.*optimizer.lr: 0.001 -> 0.5"):
        train(tmp_path, *run, "optimizer.lr=0.5", "seed=1")
    assert main(["resume", str(tmp_path), "data.batch_size=12"]) == 2
    assert main(["resume", str(tmp_path), "trainer.max_steps=2"]) == 2
    assert snapshot(tmp_path) == before


def test_a_mistyped_monitor_can_be_corrected_without_losing_the_epoch(tmp_path, pictures, capsys):
    with pytest.raises(InputError, match="Did you mean val/accuracy"):
        train(tmp_path, *tiny(pictures), "trainer.max_epochs=1", "run.monitor=val/acc")
    assert main(["resume", str(tmp_path), "run.monitor=val/loss", "trainer.max_epochs=2"]) == 0
    shown = capsys.readouterr().out
    assert "Continuing after step 6" in shown and "The length has changed" in shown
    assert at(tmp_path).result().monitor.name == "val/loss"
    assert main(["resume", str(tmp_path), "run.expect.val/loss.max=0"]) == 1


def test_a_run_can_be_made_longer(tmp_path, pictures):
    run = [*tiny(pictures), *NOISY, "schedule=constant"]
    train(tmp_path / "grown", *run, "trainer.max_epochs=1")
    assert main(["resume", str(tmp_path / "grown"), "trainer.max_epochs=2"]) == 0
    train(tmp_path / "whole", *run, "trainer.max_epochs=2")
    assert_identical(tmp_path / "grown", tmp_path / "whole")


def test_the_device_batch_decides_the_global_batch_only_once(tmp_path, pictures):
    run = [*tiny(pictures), "data.device_batch_size=3", "data.trace=true"]
    train(tmp_path, *run, "hardware.devices=2", "trainer.max_epochs=1")
    train(tmp_path, *run, "hardware.devices=1", "trainer.max_epochs=2")
    assert [len(keys) for keys in traced(tmp_path).values()] == [6] * 12


def test_added_files_change_nothing_and_a_replaced_one_is_an_error(tmp_path, pictures, monkeypatch):
    data = shutil.copytree(pictures, tmp_path / "data")
    run = [*tiny(data), *NOISY, "trainer.max_epochs=2", at_step("terminate", 3)]
    for name in ("added", "replaced"):
        interrupted(tmp_path / name, run, monkeypatch)
    train(tmp_path / "whole", *run)
    (data / "train/a/new.jpg").write_bytes(picture("new"))
    shutil.copytree(data / "val/a", data / "val/unknown")
    train(tmp_path / "added", *run)
    assert_identical(tmp_path / "added", tmp_path / "whole")
    (data / "train/b/3.jpg").write_bytes(picture("other"))
    with pytest.raises(InputError, match=r"train/b/3.jpg was replaced"):
        train(tmp_path / "replaced", *run)
    assert at(tmp_path / "replaced").result().steps == 4


def test_a_run_continues_from_a_bucket_that_holds_the_same_data(tmp_path, pictures, monkeypatch):
    run = [*tiny(pictures), *NOISY, "trainer.max_epochs=2", at_step("terminate", 3)]
    interrupted(tmp_path / "moved", run, monkeypatch)
    assert main(["resume", str(tmp_path / "moved"), "storage=gcs", "storage.emulate=true"]) == 0
    train(tmp_path / "whole", *run)
    assert at(tmp_path / "moved").result().emulated
    assert_identical(tmp_path / "moved", tmp_path / "whole")


def test_a_run_folder_in_a_bucket_resumes_exactly(tmp_path, pictures, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with writable_bucket() as bucket:
        endpoint = f"storage.endpoint={bucket.endpoint}"
        run = [*tiny(pictures), *NOISY, "trainer.max_epochs=3", "strategy=fsdp", endpoint]
        run.append(at_step("die", 15))
        interrupted("gs://bucket/run", run, monkeypatch)
        assert main(["resume", "gs://bucket/run", endpoint]) == 0
        assert not os.listdir()
        train(tmp_path / "whole", *run)
        folder = RunFolder.at("gs://bucket/run", bucket.config())
        assert_identical(folder, tmp_path / "whole")
        assert folder.store.get("logs/rank-1.log").count(b"Rank 1 of 2") == 2
        assert folder.names("tensorboard")


def test_the_last_checkpoints_and_the_best_are_kept(tmp_path, pictures):
    run = ["trainer.max_epochs=4", "run.monitor=train/loss", "run.monitor_mode=max"]
    result = train(tmp_path, *tiny(pictures), *run, "checkpoint.every_steps=5")
    assert result.monitor.step == 6
    kept = sorted(path.name for path in (tmp_path / "checkpoints").iterdir())
    assert kept == [f"step-{step:08d}" for step in (6, 20, 24)]


def test_a_checkpoint_cannot_run_code(tmp_path, pictures):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    train(tmp_path / "run", *tiny(pictures), "trainer.max_epochs=1")
    (tmp_path / "run/checkpoints/step-00000006/.metadata").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="could run code"):
        train(tmp_path / "run", *tiny(pictures), "trainer.max_epochs=2")
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_is_an_error(tmp_path, pictures):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/step-00000006").write_text("in the way")
    (tmp_path / "request.yaml").write_text("{}")
    with pytest.raises(ExpkitError, match="step-00000006 could not be saved"):
        train(tmp_path, *tiny(pictures), "trainer.max_epochs=1")
    assert at(tmp_path).result().status == "ERROR"


@pytest.mark.slow
@pytest.mark.parametrize("case", ["single", "ddp", "fsdp", "fsdp in a bucket"])
def test_random_kills_change_nothing(tmp_path, pictures, monkeypatch, case):
    """KILLS in the environment makes it longer."""
    kills, chance = int(os.environ.get("KILLS", 3)), random.Random(case)
    monkeypatch.chdir(tmp_path)
    with writable_bucket() as bucket:
        run = [*tiny(pictures), *NOISY, f"strategy={case.split()[0]}", "checkpoint.every_steps=2"]
        run += [f"trainer.max_epochs={8 * kills}", f"storage.endpoint={bucket.endpoint}"]
        place = "gs://bucket/run" if "bucket" in case else str(tmp_path / "run")
        folder, in_mid_save = RunFolder.at(place, bucket.config()), 0

        def saving():
            names = folder.names("checkpoints")
            return names and not folder.store.stat(f"checkpoints/{names[-1]}checkpoint.json")

        for kill in range(kills):
            before = folder.names("checkpoints")
            with started("train", *run, f"run.dir={place}") as process:
                wait_until(lambda before=before: folder.names("checkpoints") != before)
                time.sleep(chance.uniform(0, 0.15))
                everyone = descendants(process)
                while kill % 2 and not saving():
                    assert process.poll() is None
                for victim in [process, *everyone] if kill % 2 else [process]:
                    with contextlib.suppress(Exception):
                        victim.send_signal(signal.SIGKILL)
                assert process.wait() == -signal.SIGKILL
            wait_until(lambda everyone=everyone: not alive(everyone))
            in_mid_save += bool(saving())
        print(f"{in_mid_save} of {kills} kills came in mid-save")
        expkit.train([*run, f"run.dir={place}"])
        train(tmp_path / "whole", *run)
        assert_identical(folder, tmp_path / "whole")
        assert not [name for name in os.listdir() if name.startswith("gs")]
