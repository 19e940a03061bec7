import json
import shutil

import pytest

from buckets import writable_bucket
from expkit.runs import checkpoints
from running import at, tiny, train
from samples import class_folders, wds_shards
from using import contents, evaluated, expkit, predicted


@pytest.fixture(scope="module")
def run(tmp_path_factory, pictures):
    """Its best checkpoint is not its last, since it seeks the highest training loss."""
    folder = tmp_path_factory.mktemp("run")
    worst = ["run.monitor=train/loss", "run.monitor_mode=max", "trainer.max_epochs=4"]
    train(folder, *tiny(pictures), *worst, "strategy=single", "augment.mixup=0.2")
    return folder


def test_the_last_checkpoint_scores_as_the_run_did_on_any_number_of_devices(run, tmp_path):
    ran = {name: it for name, it in at(run).result().metrics.items() if name.startswith("val/")}
    one = evaluated(run, tmp_path / "1.json", "--checkpoint", "last")
    four = evaluated(run, tmp_path / "4.json", "--checkpoint", "last", "hardware.devices=4")
    assert one["metrics"] == pytest.approx(ran) == four["metrics"]
    assert (one["classes"], one["confusions"]) == (four["classes"], four["confusions"])
    assert sum(row["samples"] for row in four["classes"]) == 6


def test_by_default_the_best_is_scored_into_a_new_file_and_no_record_changes(run, capsys):
    before, best = contents(run), at(run).result().monitor.step
    assert best < checkpoints.latest(at(run)).step
    assert expkit("evaluate", run) == expkit("evaluate", run) == 0
    after, said = contents(run), capsys.readouterr().out
    assert before.items() <= after.items()
    assert len(after) == len(before) + 2
    assert "val/accuracy" in said
    for path in after.keys() - before.keys():
        assert str(path) in said
        assert json.loads(after[path])["step"] == best


def test_another_data_set_is_matched_by_name_and_agrees_with_predict(run, tmp_path):
    other = class_folders(tmp_path / "other", "bc", val=5)
    scores = evaluated(run, tmp_path / "out.json", f"dataset.path={other}")
    rows = predicted(run, tmp_path / "out.csv", other)
    pairs = [(row["key"].split("/")[-2], row["class_1"]) for row in rows]
    assert scores["metrics"]["val/accuracy"] == sum(a == b for a, b in pairs) / 10
    assert {(it["class"], it["predicted"]): it["samples"] for it in scores["confusions"]} == {
        pair: pairs.count(pair) for pair in pairs if pair[0] != pair[1]
    }
    whole = evaluated(run, tmp_path / "whole.json", f"dataset.path={other}/val")
    assert whole["metrics"] == scores["metrics"]


def test_a_runs_own_class_folders_keep_their_hold_out_when_moved(tmp_path):
    data = class_folders(tmp_path, photos=10) / "photos"
    result = train(tmp_path / "run", *tiny(data), "trainer.max_steps=1")
    moved = f"dataset.path={data.rename(tmp_path / 'moved')}"
    scores = evaluated(tmp_path / "run", tmp_path / "out.json", moved)
    assert scores["metrics"]["val/samples"] == result.metrics["val/samples"] < 20


def test_other_splits_can_be_scored(run, tmp_path):
    on_train = evaluated(run, tmp_path / "a.json", "--split", "train")["metrics"]
    as_test = evaluated(run, tmp_path / "b.json", "dataset.test=train")["metrics"]
    assert on_train["train/samples"] == 36
    assert as_test["test/loss"] == on_train["train/loss"]


def test_numbered_classes_keep_their_ids_where_the_split_lacks_some(tmp_path):
    data = wds_shards(tmp_path / "data", classes=12, train=[12], val=[3])
    result = train(tmp_path / "run", *tiny(data), "data=wds_local", "trainer.max_epochs=1")
    scores = evaluated(tmp_path / "run", tmp_path / "out.json")
    assert scores["metrics"]["val/loss"] == pytest.approx(result.metrics["val/loss"])
    assert [it["class"] for it in scores["classes"] if it["samples"]] == ["0", "1", "2"]


def test_a_built_in_sets_run_keeps_its_model_on_a_folder(tmp_path):
    train(tmp_path / "run", "hardware=cpu", "trainer.max_steps=1")
    classes = checkpoints.latest(at(tmp_path / "run")).header.classes
    path = f"dataset.path={class_folders(tmp_path / 'other', classes, val=1)}"
    plain = evaluated(tmp_path / "run", tmp_path / "a.json", path)
    assert plain == evaluated(tmp_path / "run", tmp_path / "b.json", path, "dataset=image_folder")


def test_a_run_from_other_hardware_is_scored_here_with_its_checkpoints_preprocessing(run, tmp_path):
    moved = at(shutil.copytree(run, tmp_path / "moved"))
    request = moved.read_tree("request.yaml")
    request["hardware"] |= {"accelerator": "cuda", "devices": 8, "precision": "16-mixed"}
    request["model"]["mean"] = [0.9]
    moved.write_tree("request.yaml", request)
    there = evaluated(moved.url, tmp_path / "a.json")["metrics"]["val/loss"]
    exact = evaluated(moved.url, tmp_path / "b.json", "hardware.precision=32")["metrics"]
    assert exact == evaluated(run, tmp_path / "c.json")["metrics"]
    assert there == pytest.approx(exact["val/loss"], rel=0.05)


def test_a_run_in_a_bucket_serves_all_three_commands(run, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with writable_bucket() as bucket:
        store, reach = bucket.store(), f"storage.endpoint={bucket.endpoint}"
        for path, data in contents(run).items():
            store.write(f"run/{path.relative_to(run)}", data)
        there = evaluated(f"{bucket.url}/run", "a.json", reach)
        assert there["metrics"] == evaluated(run, "b.json")["metrics"]
        out = ["--out", f"{bucket.url}/labels.csv"]
        assert expkit("predict", f"{bucket.url}/run", pictures / "val", reach, *out) == 0
        assert len(store.get("labels.csv").splitlines()) == 7
        assert expkit("export", f"{bucket.url}/run", reach) == 0
        assert store.stat(f"run/exports/step-{there['step']}/model.safetensors")
    assert {path.name for path in tmp_path.iterdir()} == {"a.json", "b.json"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dataset.path={other}"], "zebra"),
        (["--split", "test"], "dataset.test"),
        (["--checkpoint", "999"], "no checkpoint 999"),
        (["dataset.image_size=32"], "trained with dataset.image_size=16"),
        (["model.args.width=8"], "doesn't match"),
        (["--out", "{run}/result.json"], "own records"),
    ],
)
def test_a_wrong_request_is_refused_in_a_line(run, tmp_path, capsys, words, message):
    other, before = class_folders(tmp_path, ["a", "zebra"], val=1), contents(run)
    assert expkit("evaluate", run, *(it.format(other=other, run=run) for it in words)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents(run) == before
