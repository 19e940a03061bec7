"""What a later release stored is refused, and left as it is."""

import re
from pathlib import Path

import pytest

from using import contents, expkit

SHARDS = "dataset=image_folder dataset.path=pictures data=wds_local"
TEXT = "task=language_model dataset.path=text dataset.max_length=8"
WATCHING = ["status {}", "logs {}", "stop {}", "report {}", "resume {}", "reproduce {}"]
USING = ["evaluate run", "predict run pictures/shards/val-000000.tar", "export run"]
ON_THE_RUN = [*(it.format("run") for it in WATCHING), *USING, "train run.dir=run", "report ."]
ON_THE_SWEEP = [*(it.format("sweep") for it in WATCHING), "train run.dir=sweep -m", "report ."]


def make_later(pattern):
    paths = list(Path().glob(pattern))
    assert paths
    for path in paths:
        text, count = re.subn(r'^(\W*format"?: )\d+', r"\g<1>99", path.read_text(), count=1)
        assert count
        path.write_text(text)


def assert_refused(command, capsys):
    assert expkit(*command.split()) == 2, command
    assert re.search(r"has format 99, .* Upgrade expkit\.", capsys.readouterr().err), command


@pytest.mark.parametrize(
    ("pattern", "commands"),
    [
        ("run/request.yaml", ON_THE_RUN),
        ("run/result.json", ON_THE_RUN),
        ("run/provenance.json", ["status run", "resume run", "reproduce run"]),
        ("run/checkpoints/*/checkpoint.json", ["resume run", *USING]),
        ("sweep/sweep.json", ON_THE_SWEEP),
        ("sweep/1/result.json", ["status sweep", "report sweep", "resume sweep"]),
        ("pictures/shards/expkit-shards.json", [f"prepare {SHARDS}", "evaluate run"]),
        ("pictures/.expkit/indexes/*/index.json", [f"prepare {SHARDS}"]),
        ("text/.expkit/tokens/*.json", [f"prepare {TEXT}"]),
    ],
)
def test_every_command_that_opens_it_says_to_upgrade(known, capsys, pattern, commands):
    make_later(pattern)
    before = contents(".")
    for command in commands:
        assert_refused(command, capsys)
        assert contents(".") == before, command


def test_a_runs_kept_index_is_not_made_again(known, capsys):
    make_later("run/index/train/index.json")
    before = contents("run/index"), contents("run/checkpoints")
    assert_refused("resume run", capsys)
    assert (contents("run/index"), contents("run/checkpoints")) == before
