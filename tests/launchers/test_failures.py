import contextlib
import os
import signal

import psutil
import pytest

from expkit import ExpkitError, InputError
from expkit.cli import main
from expkit.runs import checkpoints
from expkit.runs.standing import standing_of
from faults import at_step
from running import alive, at, descendants, started, tiny, train, wait_until

ENDLESS = ["trainer.max_epochs=100000", "hardware.devices=2", "data.workers=1"]


def test_a_failed_rank_ends_the_job_with_its_own_error(tmp_path, pictures, capsys):
    run = [*tiny(pictures), *ENDLESS, at_step("fail", 3, rank=1), f"run.dir={tmp_path}"]
    assert main(["train", *run]) == 1
    shown = capsys.readouterr().err
    assert "Rank 1 failed: RuntimeError: the planted fault" in shown and "faults.py" in shown
    assert "the planted fault" in at(tmp_path).result().error
    assert "the planted fault" in (tmp_path / "logs/rank-1.log").read_text()
    servers = alive(psutil.Process().children())  # a keeper ends just after its last word
    wait_until(lambda: not any(alive(it.children(recursive=True)) for it in alive(servers)), 60)


@pytest.mark.parametrize("devices", [1, 2])
def test_a_users_error_lets_the_save_under_way_finish(tmp_path, pictures, devices):
    run = [f"hardware.devices={devices}", "checkpoint.every_steps=2"]
    with pytest.raises(ExpkitError, match="the planted fault"):
        train(tmp_path, *tiny(pictures), *run, at_step("slow_saves_then_fail", 1))
    assert checkpoints.latest(at(tmp_path)).step == 2


def test_a_rank_that_fails_does_not_wait_for_a_save_that_failed_elsewhere(tmp_path, pictures):
    (tmp_path / "checkpoints/step-00000002/checkpoint.json").mkdir(parents=True)
    (tmp_path / "request.yaml").write_text("{}")
    run = [*ENDLESS, "checkpoint.every_steps=2", "run.hang_timeout_s=60", at_step("fail", 2, 1)]
    with pytest.raises(ExpkitError, match="the planted fault"):
        train(tmp_path, *tiny(pictures), *run)


@pytest.mark.parametrize(("fault", "workers"), [("die", 1), ("die_unnoticed", 0)])
def test_a_killed_rank_is_named_rather_than_its_peers(tmp_path, pictures, fault, workers):
    run = [*tiny(pictures), *ENDLESS, f"data.workers={workers}", at_step(fault, 3, rank=1)]
    with pytest.raises(ExpkitError, match="Rank 1 was killed by SIGKILL"):
        train(tmp_path, *run)


def test_a_hung_rank_times_out_with_its_stack_in_its_log(tmp_path, pictures):
    run = [*tiny(pictures), *ENDLESS, at_step("hang", 2, rank=1)]
    for seconds in (3, 12, 48):  # on a busy machine, the start alone may outlast the shorter ones
        with pytest.raises(ExpkitError, match=f"hung.*run.hang_timeout_s={seconds} "):
            train(tmp_path / str(seconds), *run, f"run.hang_timeout_s={seconds}")
        if "hanging" in (log := (tmp_path / f"{seconds}/logs/rank-1.log").read_text()):
            break
    assert "in hang" in log


def test_out_of_memory_names_the_key_to_lower(tmp_path, pictures):
    with pytest.raises(ExpkitError, match=r"Out of memory. Lower data.batch_size"):
        train(tmp_path, *tiny(pictures), at_step("exhaust", 1))


def test_a_loss_that_is_not_finite_stops_all_ranks_and_keeps_the_checkpoint(tmp_path, pictures):
    with pytest.raises(ExpkitError, match=r"train/loss is not finite .* step 8, .* 32-true"):
        train(tmp_path, *tiny(pictures), *ENDLESS, at_step("poison", 8, rank=1))
    assert checkpoints.latest(at(tmp_path)).step == 6


def test_weights_that_are_not_finite_never_replace_a_good_checkpoint(tmp_path, pictures):
    run = ["checkpoint.every_steps=1", "checkpoint.keep=1", "trainer.limit_val_batches=0"]
    run += ["trainer.max_steps=4", at_step("poison_gradient", 3, during="update")]
    with pytest.raises(ExpkitError, match="not finite after step 3"):
        train(tmp_path, *tiny(pictures), *run)
    assert checkpoints.latest(at(tmp_path)).step == 3


@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGTERM to all", "SIGKILL"])
def test_no_process_or_temporary_file_outlives_the_launcher(tmp_path, pictures, ending):
    run = [*tiny(pictures), *ENDLESS, "data=files_gcs", "storage.emulate=true"]
    run.append(f"run.status_dir={tmp_path}/board")
    folder, temporary = tmp_path / "run", tmp_path / "tmp"
    temporary.mkdir()
    options = {"start_new_session": True, "env": os.environ | {"TMPDIR": str(temporary)}}
    with started("train", *run, f"run.dir={folder}", **options) as process:
        wait_until(lambda: list(folder.glob("checkpoints/*/checkpoint.json")))
        everyone = descendants(process)
        with pytest.raises(InputError, match=f"in use by process {process.pid}"):
            train(folder, *run)
        assert standing_of(at(tmp_path / "board")).result.status == "RUNNING"
        if ending == "SIGTERM to all":
            process.send_signal(signal.SIGSTOP)  # or it might be gone before the last signal
            for each in [process, *everyone]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.terminate()
            process.send_signal(signal.SIGHUP)
            process.send_signal(signal.SIGCONT)
        else:
            os.killpg(process.pid, signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
        shown = process.stdout.read()
    wait_until(lambda: not alive(everyone))
    assert len(everyone) > 8
    assert not list(temporary.glob("expkit*")) + list(temporary.glob("pymp*"))
    result = at(folder).result()
    assert standing_of(at(tmp_path / "board")).result.status == result.status
    if ending == "SIGKILL":
        assert result.status == "ERROR"
        return
    assert (process.returncode, result.status) == (1, "STOPPED"), shown
    assert checkpoints.latest(at(folder)).step == result.steps
    assert shown.endswith(f"To continue: expkit resume {folder}\n")
    assert "Traceback" not in shown


def test_the_status_folder_never_keeps_an_old_outcome(tmp_path, pictures, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = ["train", *tiny(pictures), "trainer.max_steps=2", "run.status_dir=board"]
    for wrong in ("data.wokers=2", "strategy=fdsp", "dataset.path=absent", at_step("fail", 1)):
        assert main(run) == 0
        assert (tmp_path / "board/status.txt").read_text() == "COMPLETE\n"
        assert main([*run, wrong]) != 0
        assert (tmp_path / "board/status.txt").read_text() == "ERROR\n"
    assert int((tmp_path / "board/start_time.txt").read_text()) > 1e9
    assert len(list(tmp_path.glob("outputs/*/*"))) == 5


def test_a_folder_of_other_work_is_not_overwritten(tmp_path, pictures):
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(InputError, match=r"holds metrics.csv"):
        train(tmp_path, *tiny(pictures))
    assert os.listdir(tmp_path) == ["metrics.csv"]
