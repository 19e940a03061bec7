import shutil

import numpy as np
import pytest

from buckets import served_bucket
from running import tiny, train
from samples import class_folders, picture, write_files, write_tar
from using import contents, expkit, predicted, probabilities, rows_of

CLASSES = ["=1+1", "café, crème", "plain"]
AS_WRITTEN = ["'=1+1", *CLASSES[1:]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its training data is gone."""
    root = tmp_path_factory.mktemp("predict")
    data = class_folders(root / "data", CLASSES, train=4, val=1)
    train(root / "run", *tiny(data), "trainer.max_epochs=2")
    shutil.rmtree(data)
    return root / "run"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, ["z.jpg", *(f"new/{i}.jpg" for i in range(5))]))
    write_tar(tmp_path / "s.tar", {"k.jpg": picture("z.jpg"), "j.jpg": picture("j")})


def test_rows_keep_the_inputs_order_on_any_number_of_devices(run):
    before, inputs = contents(run), ["z.jpg", "s.tar", "new"]
    one = predicted(run, "1.csv", *inputs)
    three = predicted(run, "3.csv", *inputs, "hardware.devices=3", "data.eval_batch_size=2")
    keys = ["z.jpg", "k", "j", *(f"new/{i}.jpg" for i in range(5))]
    assert [row["key"] for row in one] == keys == [row["key"] for row in three]
    shares = np.array(probabilities(one, AS_WRITTEN))
    np.testing.assert_allclose(shares, probabilities(three, AS_WRITTEN), atol=1e-6)
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(shares[0], shares[1], atol=1e-6)  # one picture, twice
    assert all(float(row["probability_1"]) >= float(row["probability_2"]) for row in one)
    assert contents(run) == before


def test_one_input_on_two_devices_gives_one_row_of_the_top_asked_for(run):
    (row,) = predicted(run, "out.csv", "z.jpg", "hardware.devices=2", "--top", 1)
    assert list(row) == ["key", "class_1", "probability_1"]


def test_inputs_in_a_bucket_are_labelled_as_local_ones(run, tmp_path):
    local = predicted(run, "local.csv", "new", "s.tar")
    with served_bucket(tmp_path) as bucket:
        inputs = [f"{bucket.url}/new", f"{bucket.url}/*.tar", f"storage.endpoint={bucket.endpoint}"]
        remote = predicted(run, "remote.csv", *inputs)
        mixed = predicted(run, "mixed.csv", "new", *inputs[1:])
    assert remote[0]["key"] == "gs://bucket/new/0.jpg"
    assert probabilities(remote, AS_WRITTEN) == probabilities(local, AS_WRITTEN)
    assert mixed == local


def test_the_default_file_is_a_new_one(run, tmp_path, capsys):
    (tmp_path / "predictions.csv").write_text("mine")
    assert expkit("predict", run, "z.jpg") == 0
    assert (tmp_path / "predictions.csv").read_text() == "mine"
    assert len(rows_of("predictions-2.csv")) == 1
    assert str(tmp_path / "predictions-2.csv") in capsys.readouterr().out


def test_a_damaged_file_is_named_and_is_skipped_only_if_allowed(run, tmp_path, capsys):
    (tmp_path / "new/3.jpg").write_bytes(b"no picture")
    before = contents(tmp_path)
    assert expkit("predict", run, "new", "hardware.devices=2") == 2
    assert "new/3.jpg" in capsys.readouterr().err
    assert contents(tmp_path) == before
    rows = predicted(run, "out.csv", "new", "hardware.devices=2", "data.max_bad_samples=1")
    assert [row["key"] for row in rows if not row["class_1"]] == ["new/3.jpg"]
    assert len(rows) == 5
    assert "new/3.jpg" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.jpg"], "absent.jpg"),
        (["hardware.devices=2"], "at least one input"),
        (["z.jpg", "--top", "0"], "--top"),
        (["z.jpg", "--out", "z.jpg"], "one of the inputs"),
    ],
)
def test_a_wrong_request_is_refused(run, tmp_path, capsys, words, message):
    before = contents(tmp_path)
    assert expkit("predict", run, *words) == 2
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before
