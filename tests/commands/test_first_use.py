"""What a new user meets: the help, and a run's output."""

import re
import shlex

import pytest

import texts
from expkit import InputError
from expkit.cli import main
from expkit.commands import COMMANDS, parser_of
from expkit.config.overrides import tidy
from expkit.runs.writer import sole_writer
from running import at, command, tiny, train
from using import expkit, predicted

OUR_LINES = re.compile(r"Rank \d of \d, local rank \d|epoch \d+/\d+  step .*")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_fits_a_screen_and_its_examples_parse(name):
    lines = parser_of(name).format_help().splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 100
    examples = [shlex.split(line) for line in lines if line.startswith(f"  expkit {name} ")]
    assert examples
    for words in examples:
        parser_of(name).parse_intermixed_args(words[2:])


def test_the_list_of_commands_fits_a_small_screen(capsys):
    assert main(["--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100 and "examples:" in lines


def foreign_lines(run):
    logs = [path.read_text() for path in sorted((run / "logs").glob("rank-*.log"))]
    assert logs
    return [line for log in logs for line in log.splitlines() if not OUR_LINES.fullmatch(line)]


@pytest.mark.parametrize(
    "more", ["trainer.limit_val_batches=0", "strategy=ddp", "strategy=fsdp data.workers=1"]
)
def test_no_library_speaks_in_a_runs_logs(more, tmp_path, pictures, capfd):
    train(tmp_path, *tiny(pictures), "trainer.max_steps=2", *more.split())
    assert foreign_lines(tmp_path) == []
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("task", [texts.text_classification, texts.language_model])
def test_no_library_speaks_in_a_text_runs_logs(task, tmp_path, capfd):
    overrides = task(tmp_path / "data")
    capfd.readouterr()
    train(tmp_path / "run", *overrides, "trainer.max_steps=2")
    assert foreign_lines(tmp_path / "run") == []
    assert capfd.readouterr().err == ""


def test_a_run_needs_no_other_program_and_its_uses_need_none_of_its_secrets(
    tmp_path, pictures, monkeypatch, capfd
):
    run, secrets = tmp_path / "run", ["hardware.env={MY_TOKEN:Zq81abcdef}", "logger=csv"]
    secrets += ["logger.args={api_key:Zq81ghijkl,password:12345678}"]
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        done = command("train", *tiny(pictures), *secrets, "trainer.max_steps=1", f"run.dir={run}")
    assert (done.returncode, done.stderr) == (0, "")
    assert len(predicted(run, tmp_path / "out.csv", pictures / "val")) == 6
    request = at(run).read_tree("request.yaml")
    request["dataset"]["path"] = "https://ann:${oc.env:EXPKIT_SECRET_UNSET}@example.invalid/set"
    at(run).write_tree("request.yaml", request)
    assert expkit("export", run) == 0
    assert capfd.readouterr().err == ""
    for needy in ("evaluate", "resume"):
        assert expkit(needy, run) == 2
        assert "dataset.path held a secret" in capfd.readouterr().err


def test_a_mistyped_command_posts_an_error_unless_its_run_is_live(tmp_path):
    run, board = at(tmp_path / "run"), at(tmp_path / "board")
    words = ["train", f"run.dir={run.url}", f"run.status_dir={board.url}", "strategy=fdsp"]
    with sole_writer(run.store, lambda: None):
        assert expkit(*words) == 2
        assert board.written_status() is None
    assert expkit(*words) == 2
    assert board.written_status() == "ERROR"


def test_a_missing_sweeper_names_its_extra():
    with pytest.raises(InputError, match=r"pip install 'expkit\[sweep]'"):
        tidy("hydra/sweeper=optuna", lambda group: ["basic"])
