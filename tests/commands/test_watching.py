"""`status`, `logs` and `stop`."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import expkit
from buckets import writable_bucket
from expkit.cli import main
from expkit.runs import checkpoints
from expkit.runs.folder import RunFolder
from expkit.runs.journal import Journal
from expkit.runs.result import Status
from expkit.runs.writer import sole_writer
from running import at, started, tiny, train, wait_until

ENDLESS = ["trainer.max_epochs=100000", "logger=csv"]


@pytest.fixture
def say(capsys):
    def run(*words):
        capsys.readouterr()
        code = main(list(map(str, words)))
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def done(tmp_path_factory, pictures):
    root = tmp_path_factory.mktemp("done")
    overrides = ["trainer.max_steps=3", "strategy=ddp", f"run.status_dir={root / 'board'}"]
    train(root / "run", *tiny(pictures), *overrides)
    return root / "run"


def test_a_complete_run_shows_its_figures(done, say):
    code, text = say("status", done, "--wait")
    assert (code, text.split()[0]) == (0, "COMPLETE")
    assert "3 steps" in text and "val/accuracy" in text
    values = json.loads(say("status", done, "--json")[1])
    assert (values["status"], values["steps"]) == ("COMPLETE", 3)
    assert values["metrics"] == at(done).result().metrics
    assert say("status", done.with_name("board"), "--wait")[0] == 0
    assert say("stop", done)[1].startswith("It is not running.\nCOMPLETE")


def test_watching_imports_neither_torch_nor_hydra(done):
    script = (
        "import sys; from expkit.cli import main\n"
        f"assert not any(main([it, {str(done)!r}]) for it in ('status', 'logs', 'stop'))\n"
        "assert not {'torch', 'hydra', 'gcsfs'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_each_rank_has_its_log(done, say):
    assert "Rank 0 of 2" in say("logs", done)[1]
    assert "Rank 1 of 2" in say("logs", done, "--rank", 1, "-f")[1]
    code, text = say("logs", done, "--rank", 2, "-f")
    assert code == 2 and "its last is 1" in text


@pytest.mark.parametrize("command", ["status", "logs", "stop"])
def test_a_folder_that_is_no_run_is_refused(command, tmp_path, pictures, say):
    assert say(command, tmp_path / "absent")[0] == say(command, pictures)[0] == 2


def test_a_status_dir_is_taken_at_its_word(tmp_path, say):
    at(tmp_path).write_status(Status.RUNNING, starting=True)
    assert say("status", tmp_path)[1].startswith("RUNNING")
    assert say("stop", tmp_path)[0] == say("logs", tmp_path)[0] == 2
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(main, ["status", str(tmp_path), "--wait"])
        with pytest.raises(TimeoutError):
            waiting.result(0.3)
        at(tmp_path).write_status(Status.ERROR)
        assert waiting.result(60) == 1


def test_following_prints_each_line_once_and_ends_with_the_run(tmp_path):
    folder = at(tmp_path)
    holding = sole_writer(folder.store, print)
    holding.__enter__()
    with started("logs", tmp_path, "-f") as process:
        with Journal(folder.store, "logs/rank-0.log") as log:
            for line in ("first\n", "second\n"):
                log.write(line)
                assert process.stdout.readline() == line
            log.write("last\n")
        folder.write_status(Status.COMPLETE)
        holding.__exit__(None, None, None)
        assert (process.stdout.read(), process.wait()) == ("last\n", 0)


def test_a_killed_sweep_is_no_longer_running(tmp_path, pictures, say):
    sweep = tmp_path / "sweep"
    with started("train", *tiny(pictures), *ENDLESS, "seed=4,5", f"run.dir={sweep}") as process:
        wait_until(lambda: checkpoints.latest(at(sweep / "0")))
        lines = [line.split() for line in say("status", sweep)[1].splitlines()]
        assert lines[0][0] == "RUNNING"
        assert [line[:3] for line in lines[2:]] == [
            ["0", "RUNNING", "seed=4"],
            ["1", "QUEUED", "seed=5"],
        ]
        assert int(lines[2][3]) >= 6
        process.kill()
    values = json.loads(say("status", sweep, "--json")[1])
    assert [it["status"] for it in (values, *values["jobs"])] == ["ERROR", "ERROR", "QUEUED"]
    assert "killed" in values["error"]
    for folder in (sweep, sweep / "0", sweep / "1"):
        assert (say("status", folder)[0], say("status", folder, "--wait")[0]) == (0, 1)
    assert say("logs", sweep, "-f")[1].startswith("==> 0/logs/rank-0.log <==\nRank 0 of 1")


def test_a_damaged_job_does_not_hide_the_others(done, tmp_path, say):
    for name in "01":
        shutil.copytree(done, tmp_path / name)
    (tmp_path / "0/result.json").write_text("{")
    at(tmp_path).write_json("sweep.json", {"format": 1, "jobs": {"0": [], "1": []}})
    *_, first, second = say("status", tmp_path)[1].splitlines()
    assert "damaged" in first and "COMPLETE" in second


def stopped_from_outside(folder, words, overrides, capsys):
    """Trains in this thread, and stops the run from another once it has a checkpoint."""

    def stop():
        wait_until(lambda: checkpoints.latest(folder))
        return main(["stop", folder.url, *words])

    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(stop)
        with pytest.raises(expkit.ExpkitError, match="Stopped"):
            train(folder.url, *overrides, *words, *ENDLESS, "trainer.max_time=00:00:02:00")
        assert stopping.result() == 0
    assert f"STOPPED  {folder.url}" in capsys.readouterr().out
    assert checkpoints.latest(folder).step == folder.result().steps
    assert main(["status", folder.url, *words, "--wait"]) == 1
    assert main(["logs", folder.url, *words, "--follow"]) == 0
    assert "Rank 0 of 1" in capsys.readouterr().out


def test_stop_saves_waits_and_says_how_it_ended(tmp_path, pictures, capsys):
    stopped_from_outside(at(tmp_path), [], tiny(pictures), capsys)


@pytest.mark.slow
def test_a_run_in_a_bucket_is_watched_and_stopped(pictures, capsys):
    with writable_bucket() as bucket:
        folder = RunFolder.at(f"{bucket.url}/run", bucket.config())
        stopped_from_outside(folder, bucket.overrides(), tiny(pictures), capsys)
