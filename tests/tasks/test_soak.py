import os
import shutil
from pathlib import Path

import pytest

from buckets import served_bucket
from expkit import ExpkitError, InputError
from expkit.config.storage import StorageConfig
from expkit.storage.opening import check_storage
from needs import need
from own_code import SMALL_DINO
from running import train
from samples import class_folders

pytestmark = pytest.mark.slow

TOOLS = Path(__file__).parents[2] / ".tools/gcsfuse/bin"
TRAIN = "imagenet/ILSVRC/Data/CLS-LOC"


@pytest.fixture
def soak(tmp_path):
    binary = shutil.which("gcsfuse", path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}") or "gcsfuse"
    storage = StorageConfig(_target_="expkit.storage.gcsfuse.open_gcsfuse", gcsfuse_binary=binary)
    try:
        check_storage(storage, "set", builtin=True)
    except InputError as error:
        need(False, str(error))
    class_folders(tmp_path / "bucket" / TRAIN, train=12)
    with served_bucket(tmp_path / "bucket") as bucket:
        words = ["experiment=dino_gcsfuse", *SMALL_DINO, "model.args={embed_dim:12,depth:1}"]
        words += ["dataset.image_size=32", "data.batch_size=4", "data.workers=1", "hardware=cpu"]
        words += [f"storage.endpoint={bucket.endpoint}", f"storage.bucket={bucket.config().bucket}"]
        words += [f"storage.gcsfuse_binary={binary}", f"storage.cache_dir={tmp_path}/cache"]
        yield bucket, [*words, "trainer.max_epochs=2", f"run.status_dir={tmp_path}/status"]


def test_every_epoch_of_the_soak_reads_through_the_mount(tmp_path, soak):
    bucket, words = soak
    assert train(tmp_path / "run", *words).world_size == 2
    assert (tmp_path / "status/status.txt").read_text() == "COMPLETE\n"
    assert int((tmp_path / "status/start_time.txt").read_text())
    assert [count for name, count in bucket.reads.items() if name.endswith(".jpg")] == [2] * 24
    assert "ReadFile" in (tmp_path / "run/logs/gcsfuse.log").read_text()
    assert not (tmp_path / "cache/indexes").exists()


def test_the_soak_ends_in_error_when_gcsfuse_is_killed(tmp_path, soak):
    killer = f"{{_target_:own_code.MountKiller,launcher:{os.getpid()},run:{tmp_path}/run}}"
    with pytest.raises(ExpkitError, match=r"not connected|connection abort"):
        train(tmp_path / "run", *soak[1], f"trainer.callbacks.it={killer}")
    assert (tmp_path / "status/status.txt").read_text() == "ERROR\n"
    assert (tmp_path / "run/status.txt").read_text() == "ERROR\n"
