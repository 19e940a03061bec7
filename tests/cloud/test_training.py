"""Models that really train on the fake's hosts, from staged code."""

import threading

import pytest

import expkit
from expkit.errors import ExpkitError
from expkit.runs.lease import original
from running import EXACT, at, losses, train, wait_until

pytestmark = pytest.mark.slow

OWN_CODE = """
import os, signal, time
from pathlib import Path
from lightning import Callback

class Cue(Callback):
    def __init__(self, folder):
        self.folder = Path(folder)

    def on_train_batch_start(self, trainer, *_):
        cue = self.folder / str(trainer.global_step)
        if cue.exists() and "FAKE_HOST" in os.environ:
            if cue.read_text() == "fail":
                raise RuntimeError("the planted fault")
            heard, handle = [], signal.getsignal(signal.SIGTERM)
            signal.signal(signal.SIGTERM, lambda *args: heard.append(handle(*args)))
            cue.rename(cue.with_suffix(".reached"))
            while not heard:
                time.sleep(0.05)
"""


@pytest.fixture
def job(gce, pictures, tmp_path):
    """Overrides for a tiny run on the bucket's pictures, with a module of the user's own."""
    (gce.folder / "own.py").write_text(OWN_CODE)
    store = gce.bucket.store("set")
    for path in pictures.rglob("*.*"):
        store.put(str(path.relative_to(pictures)), path)
    return [
        *("dataset=image_folder", "dataset.path=set", "dataset.image_size=16", "data=files_gcs"),
        *("model=small_cnn", "data.batch_size=6", "trainer.max_epochs=2", "data.workers=0"),
        *("logger=csv", *EXACT[1:]),
        f"trainer.callbacks.cue={{_target_:own.Cue,folder:{tmp_path}}}",
    ]


def test_a_twice_preempted_job_ends_with_the_unbroken_jobs_losses(gce, job, tmp_path):
    cloud = gce.cloud

    def preempt():
        for number, step in enumerate((2, 7)):
            wait_until((tmp_path / f"{step}.reached").exists)
            cloud.hosts[number].preempted = True

    for step in (2, 7):
        (tmp_path / str(step)).write_text("wait")
    threading.Thread(target=preempt, daemon=True).start()
    result = train("run", *gce.overrides(), *job, "hardware.spot=true")
    assert (result.status, len(cloud.created), cloud.most_at_once) == ("COMPLETE", 3, 1)
    assert cloud.is_empty()
    unbroken = train("unbroken", "hardware=cpu", *gce.bucket.overrides(), *job)
    assert losses("run") == losses("unbroken") and len(losses("run")) == 12
    assert result.data_fingerprint == unbroken.data_fingerprint
    assert original(at("run")).names("checkpoints") and not at("run").names("checkpoints")


def test_two_hosts_of_a_tpu_train_one_model(gce, job):
    gce.kind = "tpu_vm"
    result = train("gs://bucket/run", *gce.overrides(nodes=2), *job)
    assert (result.status, result.world_size, result.steps) == ("COMPLETE", 2, 12)
    assert gce.cloud.is_empty()


def test_a_crash_in_training_shows_its_traceback_and_is_not_retried(site, job, tmp_path, capsys):
    (tmp_path / "1").write_text("fail")
    with pytest.raises(ExpkitError, match="the planted fault"):
        train("run", *site.overrides(), *job, "hardware.spot=true")
    assert "work/own.py" in capsys.readouterr().out
    assert site.status() == "ERROR" and len(site.cloud.created) == 1 and site.cloud.is_empty()


def test_the_mini_storage_table_runs_on_one_machine(gce):
    bucket = f"hardware.staging={gce.bucket.url}", f"storage.endpoint={gce.bucket.endpoint}"
    short = "trainer.max_epochs=1", "trainer.limit_train_batches=2", "data.workers=0"
    small = "storage.latency_ms=0", "model.args.width=8", "logger=csv", "run.dir=run"
    results = expkit.train(
        [
            *("experiment=resnet50_storage_mini", "hardware=gce_cpu", "reading=default"),
            *(*gce.cloud.overrides(), *bucket, *short, *small),
        ]
    )
    assert len(results) >= 10 and {result.status for result in results} == {"COMPLETE"}
    assert {result.emulated for result in results} == {True, False}
    assert "cold" in results[0].caches.values()
    assert len(gce.cloud.created) == 1 and gce.cloud.is_empty()
    assert (gce.folder / "run/report.md").exists()
