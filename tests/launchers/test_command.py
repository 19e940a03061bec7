import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psutil
import pytest

import expkit
from buckets import writable_bucket
from expkit.cli import main
from expkit.config.overrides import quoted
from expkit.errors import ExpkitError, InputError
from expkit.runs.folder import RunFolder
from expkit.runs.result import Status
from expkit.runs.standing import standing_of
from expkit.runs.writer import sole_writer
from expkit_launchers.holding import mark_killed
from expkit_launchers.launching import Launch
from repositories import commit
from running import alive, at, started, wait_until


def words(folder, text, *more):
    return ["task=command", f"task.run={quoted(text)}", f"run.dir={folder}", *more]


def run(*arguments):
    return expkit.train(words(*arguments))


def test_set_up_comes_first_and_output_goes_to_the_log_and_the_output_folder(tmp_path):
    setups = f"hardware.setup='echo host >{tmp_path}/host'", f"task.setup='cat {tmp_path}/host'"
    text = 'echo "$WHO" >&2; echo kept >"$GCS_OUTPUT/file"; printf end'
    run(tmp_path / "run", text, *setups, "hardware.env.WHO=me", f"run.status_dir={tmp_path}/board")
    assert (tmp_path / "run/logs/rank-0.log").read_text() == "host\nme\nend\n"
    assert (tmp_path / "run/output/file").read_text() == "kept\n"
    assert (tmp_path / "board/status.txt").read_text() == "COMPLETE\n"


def test_a_sweeps_metrics_join_the_report(tmp_path):
    text = """printf '{"score": %s}' $N >$EXPKIT_METRICS"""
    results = run(tmp_path, text, "hardware.env.N=17,23", "run.monitor=score", "-m")
    assert [result.metrics for result in results] == [{"score": 17}, {"score": 23}]
    assert "23" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("false | cat\necho later", "seed=0", "task.run exited with 1"),
        ("echo later", "task.setup='exit 4'", "task.setup exited with 4"),
        ("echo later", "hardware.setup='exit 5'", "hardware.setup exited with 5"),
        ("sleep 600", "task.timeout_min=0.002", "timeout_min"),
        ("echo [1] >$EXPKIT_METRICS", "seed=0", "one JSON object"),
        ("""echo '{"a": 1}' >$EXPKIT_METRICS""", "run.expect.a.min=2", "below the expected"),
    ],
)
def test_a_failure_is_an_error_with_its_cause(tmp_path, text, more, message, capsys):
    with pytest.raises(ExpkitError, match=message):
        run(tmp_path, text, more)
    assert at(tmp_path).result().status == "ERROR" and "later" not in capsys.readouterr().out


def test_a_pinned_commit_is_checked_out(tmp_path):
    repository = commit(tmp_path / "repository", {"version": b"first\n"})
    first = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=repository, text=True).strip()
    commit(repository, {"version": b"second\n"})
    for name, pin in (("first", first), ("second", "null")):
        run(tmp_path / name, "cat version", f"task.repository={repository}", f"task.commit={pin}")
        assert (tmp_path / name / "logs/rank-0.log").read_text().endswith(f"\n{name}\n")


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_nothing_that_a_command_started_outlives_its_job(tmp_path, ending):
    pid = tmp_path / "pid"
    text = f"sleep 600 & echo $! >{pid}.new; mv {pid}.new {pid}; wait"
    with started("train", *words(tmp_path / "run", text)) as launcher:
        wait_until(pid.exists)
        child = psutil.Process(int(pid.read_text()))
        if ending == "stop":
            assert main(["stop", str(tmp_path / "run")]) == 0
            assert at(tmp_path / "run").result().status == "STOPPED"
        launcher.kill()
    wait_until(lambda: not alive([child]))


@pytest.fixture(params=["disk", "bucket"])
def place(request, tmp_path):
    """A folder, and the overrides that reach it."""
    if request.param == "disk":
        yield at(tmp_path), []
        return
    with writable_bucket() as bucket:
        yield RunFolder.at(bucket.url, bucket.config()), [f"storage.endpoint={bucket.endpoint}"]


def test_pollers_learn_of_a_kill_and_a_resume_keeps_its_status(tmp_path, place):
    root, reach = place
    run, board, flag = root.child("run"), root.child("board"), tmp_path / "began"
    job = words(run.url, f"test -e {flag} || (touch {flag}; sleep 600)", *reach)
    with started("train", *job, f"run.status_dir={board.url}", start_new_session=True) as launcher:
        wait_until(flag.exists)
        os.killpg(launcher.pid, signal.SIGKILL)
    for folder in (run, board):
        wait_until(lambda folder=folder: folder.written_status() == Status.ERROR, 60)
        assert "killed" in standing_of(folder).result.error
    assert "killed" in run.read_json("result.json")["error"]

    with sole_writer(run.store, lambda: None):  # a resume that was quicker than the watcher
        run.write_status(Status.RUNNING)
        mark_killed(run, run)
        assert run.written_status() == Status.RUNNING

    assert main(["resume", run.url, *reach]) == 0
    assert run.written_status() == board.written_status() == Status.COMPLETE


def test_pollers_learn_of_a_result_that_cannot_be_written(tmp_path):
    with pytest.raises(ExpkitError, match=r"Cannot write .*result.json"):
        run(tmp_path, f"rm {tmp_path}/result.json; mkdir {tmp_path}/result.json")
    assert at(tmp_path).written_status() == Status.ERROR


def test_commands_that_start_together_can_share_a_status_folder(tmp_path):
    together = Barrier(4)

    def post(number):
        together.wait()
        with Launch(at(tmp_path / str(number)), is_sweep=False).posted(at(tmp_path / "board")):
            pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(post, range(80)))
    assert standing_of(at(tmp_path / "board")).result.status == Status.COMPLETE


def test_a_command_is_needed():
    with pytest.raises(InputError, match="needs a command"):
        expkit.train(["task=command", "run.dry=true"])


def test_jobs_that_differ_only_in_a_secret_both_run_and_are_known_again(tmp_path):
    text = f"echo $MY_TOKEN >>{tmp_path}/seen"
    for _ in range(2):
        run(tmp_path / "sweep", text, "hardware.env.MY_TOKEN=first-Secret1,other-Secret2", "-m")
    assert (tmp_path / "seen").read_text().split() == ["first-Secret1", "other-Secret2"]
    assert len(json.loads((tmp_path / "sweep/sweep.json").read_text())["jobs"]) == 2
