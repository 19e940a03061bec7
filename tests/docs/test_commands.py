"""Every command in the manual is checked as it is written, and run in miniature where it can be."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass

import pytest

import expkit
from expkit.cli import main
from expkit.commands import COMMANDS, parser_of
from expkit.config.composing import Composer, typed
from expkit_launchers import host
from fake_cloud import fake_cloud
from manual import PAGES, ROOT, found, pieces
from needs import need_horovod, need_program

pytestmark = pytest.mark.usefixtures("shell")

SHORT = "data.batch_size=6 trainer.max_steps=2"
NETWORK = "model=timm model.name=test_resnet model.pretrained=false dataset.image_size=32"
PHOTOS = f"{SHORT} {NETWORK}"
ENCODER = f"{SHORT} model=hf model.name=encoder model.pretrained=false dataset.max_length=24"
DDP_ON_PHOTOS = "task=image_classification strategy=ddp"
TWO_CELLS = "reading=default strategy=single"
TWO_JOBS = "data.workers=0,1 run.repeat=0"
NO_BOUNDS = "run.expect.val/accuracy.min=0 run.expect.samples_per_second.min=0"
ONE_THREAD = "hardware.threads=1"  # threads that wait for each other crawl beside other tests


@dataclass(frozen=True)
class Rule:
    pattern: str  # searched for in the words after `expkit`
    shrink: str | None = ""  # overrides for a real run; None if it needs a cloud or other hosts
    dry: str | None = ""  # overrides for a dry run; None to compose it only


# The first that matches applies. Without Horovod, torch_xla or gcsfuse, their dry runs are refused.
RULES = [
    Rule(r"^train .*(--help|--cfg job|run.dry=true)"),
    Rule(r"^train strategy=xla|^train hardware=cluster strategy=horovod", None, None),
    Rule(r"^train experiment=resnet50_storage hardware=gce", None, "reading=plain strategy=dp"),
    Rule(r"^train hardware=(cluster|gce_|tpu_)|^train experiment=axlearn", None),
    Rule(r"^train strategy=horovod", SHORT, None),
    Rule(r"^train experiment=dino_gcsfuse storage.bucket", None, None),
    Rule(r"^train experiment=dino_gcsfuse", SHORT, None),
    Rule(r"^train experiment=cpu_transfer", f"{PHOTOS} {DDP_ON_PHOTOS}", "strategy=ddp"),
    Rule(r"^train experiment=resnet50_storage_mini", f"{SHORT} {TWO_CELLS}", TWO_CELLS),
    Rule(r"^train experiment=workers", f"{PHOTOS} {TWO_JOBS}", TWO_JOBS),
    Rule(r"^train experiment=scaling", f"{PHOTOS} hardware.devices=2", "hardware.devices=4"),
    Rule(r"^train experiment=(mnist|dino_mnist|shakespeare_char)", SHORT),
    Rule(r"^train (experiment=banking77|task=text_classification)", ENCODER),
    Rule(r"^train task=language_model", f"{SHORT} dataset.max_length=16 model.args.layers=1"),
    Rule(r"^train task=dino", f"{PHOTOS} task.out_dim=16 task.hidden_dim=16"),
    Rule(r"^train task=command"),
    Rule(r"^train --config-dir examples/extending", SHORT),
    Rule(r"^train dataset=image_folder .*init_from", PHOTOS, "model.init_from=null"),
    Rule(r"^train dataset=image_folder", PHOTOS),
    Rule(r"^train -m hydra/sweeper=optuna", f"{SHORT} hydra.sweeper.n_trials=2"),
    Rule(r"^train data.workers=", f"{SHORT} {TWO_JOBS}", "data.workers=0"),
    Rule(r"^train run.profile_steps", "trainer.max_steps=12"),
    Rule(r"^train run.dir=nightly", f"trainer.max_steps=6 {NO_BOUNDS}"),
    Rule(r"^train (strategy=(ddp|fsdp)|run.probe|augment\.)", SHORT),
    Rule(r"^resume RUN .*max_epochs", "trainer.max_epochs=2"),
    Rule(r"^prepare experiment=c4", "dataset.tokenizer=characters dataset.max_length=16"),
    Rule(r"^(shard|prepare) dataset="),
    Rule(r"^predict writer", "task.new_tokens=4"),
    Rule(r"^(resume|reproduce|evaluate|predict|export|report|status|logs|stop|doctor|gc|host) "),
]
# What stands before the words that `expkit` gets.
STARTS = {
    r"((srun|mpirun|horovodrun) .*? |\.venv-xla/bin/)?expkit\b": "",
    r"(python|torchrun .*?) train\.py": "train",
    r"python -m expkit_launchers\.host": "host",
}
COMPLETION = 'eval "$(expkit train -sc install=bash)"'
OTHER_PROGRAMS = ("bq", "gcloud", "git", "jq")


def words_of(command):
    """The arguments of `expkit`, or None for another program."""
    for start, first in STARTS.items():
        if match := re.match(start, command):
            return shlex.split(first + command[match.end() :].replace(" OVERRIDES", ""))
    return None


def rule_for(words):
    line = " ".join(words)
    rule = next((it for it in RULES if re.search(it.pattern, line)), None)
    assert rule, f"no rule covers `expkit {line}`"
    return rule


def with_overrides(words, overrides):
    keys = {it.partition("=")[0] for it in overrides}
    return [*(it for it in words if it.partition("=")[0] not in keys), *overrides]


def exit_code(words):
    try:
        return host.main(words[1:]) if words[0] == "host" else main(words)
    except SystemExit as end:  # as after --help
        return end.code


def check_other_program(command):
    program, first, *rest = shlex.split(command)
    if program == "make":
        assert re.search(rf"^{first}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
    elif program == "python":
        assert (ROOT / first).is_file()
    elif program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        assert rest[0] in (".", *(f"expkit[{it}]" for it in project["optional-dependencies"]))
    elif command == COMPLETION:
        subprocess.run(["bash", "-ec", f"{command}; complete -p expkit"], check=True)
    else:
        assert program in OTHER_PROGRAMS, f"no rule covers `{command}`"


@pytest.mark.parametrize("command", found("shell"))
def test_a_command_is_accepted_as_it_is_written(command, data, monkeypatch):
    monkeypatch.chdir(data)
    monkeypatch.setattr(sys, "path", [*sys.path])  # --config-dir adds to it
    if (words := words_of(command)) is None:
        check_other_program(command)
    elif len(words) == 1:  # a sentence names it
        assert words[0] in COMMANDS
    elif (dry := rule_for(words).dry) is not None and words[0] == "train":
        assert exit_code(with_overrides(words, [*dry.split(), "run.dry=true"])) == 0
    elif words[0] != "host":
        arguments = parser_of(words[0]).parse_intermixed_args(words[1:])
        composer = Composer()
        typed(composer.compose(composer.tidy(getattr(arguments, "overrides", []))))


def test_a_command_without_a_rule_fails():
    with pytest.raises(AssertionError, match="no rule"):
        rule_for(words_of("expkit train experiment=new dataset=image_folder"))
    with pytest.raises(AssertionError, match="no rule"):
        check_other_program("exkpit train")


@pytest.mark.parametrize("text", found("yaml"), ids=lambda text: text.split()[4])
def test_a_yaml_snippet_is_an_experiment(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(text)
    assert main(["train", "--config-dir", ".", "experiment=mine", "run.dry=true"]) == 0


def steps_of(page):
    """Its Python snippets, and the arguments of its commands."""
    for piece in pieces(page.read_text()):
        if piece.kind == "python":
            yield piece.text
        elif piece.kind == "shell" and len(words := words_of(piece.text) or []) > 1:
            yield words


@pytest.mark.slow
@pytest.mark.parametrize("page", [it for it in PAGES if any(steps_of(it))], ids=lambda it: it.name)
def test_a_page_runs_from_top_to_bottom(page, runs, bucket, tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(shutil.copytree(runs, tmp_path / "work"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    more, train = [ONE_THREAD, *SHORT.split()], expkit.train
    monkeypatch.setattr(expkit, "train", lambda overrides: train([*overrides, *more]))
    with fake_cloud(tmp_path / "cloud") as cloud:
        for step in steps_of(page):
            with subtests.test(step if isinstance(step, str) else shlex.join(step)):
                if isinstance(step, str):
                    exec(step, {})
                elif (shrink := rule_for(step).shrink) is not None:
                    run(step, shrink.split(), bucket, cloud)


def run(words, overrides, bucket, cloud):
    line = " ".join(words)
    if words[0] in ("train", "predict", "evaluate", "doctor"):
        overrides.append(ONE_THREAD)
    if "horovod" in line:
        need_horovod()
    if "gcsfuse" in line:
        need_program("gcsfuse")
    if bucket.name in line or words[0] == "gc":
        overrides += [f"storage.endpoint={bucket.endpoint}", "storage.anonymous=true"]
    if words[0] == "gc":
        overrides += cloud.overrides()
    assert exit_code(with_overrides(words, overrides)) == 0
