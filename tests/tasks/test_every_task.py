"""Every task and example, under every strategy, through a kill and a resume.

To add one, write a function that makes its data and returns its overrides, and list it in CASES.
"""

import os
import runpy
from pathlib import Path

import pytest

import expkit
import texts
from expkit.cli import main
from expkit.config.tasks import TASKS
from expkit.runs import checkpoints
from faults import at_step
from own_code import SMALL_DINO
from running import EXACT, at, losses, tensors, tiny, traced
from samples import class_folders
from using import evaluated

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMON = [*EXACT, "data.batch_size=6", "data.trace=true", "logger=csv", "checkpoint.every_steps=4"]
COMMON += ["trainer.max_epochs=3", "trainer.limit_train_batches=5", at_step("die", 11)]


def image_classification(data):
    return [*tiny(class_folders(data, "abc", train=12, val=3)), "augment.policy=trivialaugment"]


def dino(data):
    return [*tiny(class_folders(data, "abc", train=12, val=3)), *SMALL_DINO]


def wide_and_deep(data):
    os.chdir(EXAMPLES / "wide_and_deep")
    runpy.run_path("make_data.py")["write"](data, 100)
    return ["experiment=wide_and_deep", "storage.emulate=true", f"dataset.path={data}"]


def lightning_project(data):
    os.chdir(EXAMPLES / "lightning_project")
    return ["experiment=spirals", "task.dataset.points=60"]


CASES = {
    "image_classification": image_classification,
    "dino": dino,
    "text_classification": texts.text_classification,
    "language_model": texts.language_model,
    "supervised": wide_and_deep,
    "lightning": lightning_project,
}


@pytest.fixture(params=CASES.values())
def train(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    words = [*request.param(tmp_path / "data"), *COMMON]

    def run(name, *more, faults="off"):
        monkeypatch.setenv("FAULTS", faults)
        conf = "conf" if os.path.isdir("conf") else None
        return expkit.train([*words, *more, f"run.dir={tmp_path / name}"], config_dir=conf)[0]

    return run


def untimed(result):
    return {name: it for name, it in result.metrics.items() if "per_second" not in name}


def test_no_task_is_missing_here():
    assert set(TASKS) - {"command"} == set(CASES)


@pytest.mark.slow
def test_a_killed_run_resumes_exactly_and_all_strategies_agree(train, tmp_path, monkeypatch):
    for strategy in ("single", "ddp", "fsdp"):
        broken, whole, how = (
            tmp_path / f"{strategy}-killed",
            tmp_path / strategy,
            f"strategy={strategy}",
        )
        with pytest.raises(expkit.ExpkitError, match="SIGKILL"):
            train(broken.name, how, faults="on")
        assert 4 <= checkpoints.latest(at(broken)).step < 11
        result = train(whole.name, how)
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir(tmp_path)
            assert main(["resume", str(broken)]) == 0
        assert (result.steps, result.world_size) == (15, 1 if strategy == "single" else 2)
        assert untimed(at(broken).result()) == untimed(result)
        assert at(broken).metrics() == at(whole).metrics()
        assert tensors(broken) == tensors(whole)
        assert traced(broken) == traced(whole) == traced(tmp_path / "single")
        assert losses(whole) == pytest.approx(losses(tmp_path / "single"), abs=5e-3)
    scores = evaluated(whole, tmp_path / "scores.json", "--checkpoint", "last")["metrics"]
    assert scores == pytest.approx({name: result.metrics[name] for name in scores}, abs=1e-4)
    assert main(["export", str(whole)]) == 0
