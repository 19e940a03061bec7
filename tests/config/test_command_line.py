import json
import os
import shlex
import subprocess
import sys

import pytest
import yaml

from expkit import InputError
from expkit.cli import main
from expkit.config.composing import Composer
from expkit.config.machine import Gpu, Machine
from expkit.config.overrides import expand
from expkit.config.settle import settle

WRONG = {
    "strategy=fdsp": "Did you mean strategy=fsdp?",
    "stratgy=fsdp": "Did you mean strategy?",
    "data.wokers=2": "Did you mean data.workers?",
    "+data.wokers=2": "Did you mean data.workers?",
    "batch_size=2": "Did you mean data.batch_size?",
    "task.label_smothing=0.1": "Did you mean task.label_smoothing?",
    "trainer.devices=2": "use hardware.devices",
    "data.batch_size=many": "give a whole number",
    "data.batch_size=true": "give a whole number",
    "data.workers=lots": "Give a whole number or auto",
    "data.workers=-1": "give 0 or more",
    "optimizer.lr=nan": "give a number",
    "hardware.precision=bf16-mixd": "Did you mean bf16-mixed?",
    "data.batch_size=50 hardware.devices=4": "does not divide among 4 processes; use 48 or 52",
    "data.batch_size=6 hardware.devices=2 augment.mixup=1": "pairs",
    "strategy=single hardware.devices=2": "choose strategy=ddp",
    "model.kind=text": "task=image_classification needs images",
    "model=timm": "model.name=",
    "model.freeze=true": "model.pretrained=true",
    "dataset.path=photos": "add dataset=image_folder",
    "dataset=image_folder": "dataset.path is not set",
    "dataset=image_folder dataset.path=photos data=wds_gcs": "storage.emulate=true",
    "trainer.max_epochs=0": "give 1 or more",
    "run.expect.val/accuracy=0.9": "run.expect.val/accuracy.min=0.9",
    "seed=${nothing}": "nothing",
    "fsdp": "KEY=VALUE",
    "run.dir=a,b": "one value",
    "seed=range(1000) run.repeat=range(1000)": "more than 10,000 jobs",
    "optimizer.lr=interval(0,1)": "hydra/sweeper=optuna",
}


@pytest.mark.parametrize(("words", "remedy"), WRONG.items(), ids=list(WRONG))
def test_a_wrong_config_exits_2_with_its_remedy(words, remedy, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "hardware=cpu", *shlex.split(words)]) == 2
    assert remedy in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_checks_and_dry_runs_import_no_torch(tmp_path):
    script = """if True:
        import json, sys
        from expkit.cli import main
        runs = [["strategy=fdsp"], ["data.batch_size=7", "strategy=ddp"], ["run.dry=true"]]
        print(json.dumps([[main(["train", *run]) for run in runs], "torch" in sys.modules]))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert json.loads(done.stdout.splitlines()[-1]) == [[2, 2, 0], False]


@pytest.mark.parametrize(
    "text",
    [
        "/données/été",
        "My Photos (2)",
        "a-{000..012}.tar",
        "{a,b}.tar",
        "it's",
        "007",
        "[old]",
        r"(\d+)_",
    ],
)
def test_text_arrives_as_typed(text, capsys):
    assert main(["train", f"dataset.train={text}", "--cfg", "job"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["dataset"]["train"] == text


def test_blocks_are_narrowed_or_extended_by_the_command_line():
    composer = Composer()
    blocks = [{"strategy": "single", "seed": [0]}, {"strategy": ["ddp", "fsdp"], "seed": [0, 1]}]

    def jobs(*overrides):
        found = expand(blocks, composer.tidy(overrides), composer.options)
        return " ".join("".join(it.partition("=")[2] for it in job) for job in found)

    assert jobs() == "single0 ddp0 ddp1 fsdp0 fsdp1"
    assert jobs("seed=1") == "ddp1 fsdp1"
    assert jobs("strategy=single,fsdp", "seed=0,7") == "single0 single7 fsdp0 fsdp7"
    with pytest.raises(InputError, match="No block"):
        jobs("strategy=single", "seed=1")


@pytest.mark.parametrize(
    ("machine", "overrides", "expected"),
    [
        (Machine(2), [], ("single", 1, "32-true", 0, 2)),
        (Machine(2, cpu_bf16=True), ["strategy=fsdp"], ("fsdp", 2, "bf16-mixed", 0, 1)),
        (Machine(16), [], ("single", 1, "32-true", 4, 12)),
        (Machine(16, gpus=(Gpu("T4", 7),) * 4), [], ("ddp", 4, "16-mixed", 3, 1)),
        (Machine(96, gpus=(Gpu("A100", 8),)), [], ("single", 1, "bf16-mixed", 16, 80)),
    ],
)
def test_auto_suits_the_machine(machine, overrides, expected):
    config = settle(Composer().config(overrides), machine)
    hardware = config.hardware
    chosen = hardware.devices, hardware.precision, config.data.workers, hardware.threads
    assert (config.strategy.name, *chosen) == expected


@pytest.mark.parametrize(
    "value", ["{url:'https://me:hunter2x@host/a',n:1}", "{api_key:hunter2x},{api_key:hunter2y}"]
)
def test_hydra_never_sees_a_secret_inside_a_mapping(value, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    composer = Composer()
    overrides = composer.tidy([f"model.args={value}"])
    assert "hunter2" not in overrides[0]
    first = expand([], overrides, composer.options)[0]
    assert "hunter2x" in str(composer.config(first).model.args)
