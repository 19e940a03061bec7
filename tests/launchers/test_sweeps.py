import csv
import json
import re

import pytest

import expkit
from expkit import InputError
from expkit.cli import main
from expkit.config.machine import Gpu, Machine
from faults import at_step
from running import at, started, tiny, wait_until


@pytest.fixture
def sweep(tmp_path, pictures):
    return [*tiny(pictures), "trainer.max_steps=3", f"run.dir={tmp_path}/sweep"]


def statuses(folder):
    return [path.read_text().strip() for path in sorted(folder.glob("*/status.txt"))]


def snapshot(folder, jobs):
    return {path: path.stat().st_mtime_ns for job in jobs for path in (folder / job).rglob("*")}


def test_every_job_is_checked_before_any_starts(tmp_path, sweep):
    with pytest.raises(InputError, match=r"does not divide among 4 processes; use 4 or 8"):
        expkit.train([*sweep, "hardware.devices=1,4", "-m"])
    assert not (tmp_path / "sweep").exists()


def test_a_worker_sweep_sees_one_order_from_cold_caches(tmp_path, sweep):
    results = expkit.train([*sweep, "data.workers=0,2", "data=files_gcs", "storage.emulate=true"])
    assert len({result.data_fingerprint for result in results}) == 1
    assert [result.caches["bytes"] for result in results] == ["cold", "cold"]
    assert "<svg" in (tmp_path / "sweep/report.html").read_text()


def test_a_failed_job_lets_the_others_run_and_alone_is_retried(tmp_path, sweep, monkeypatch):
    folder = tmp_path / "sweep"
    run = ["train", *sweep, "hardware.devices=1,2,1", "seed=0,1", at_step("fail", 1, rank=1), "-m"]
    assert main(run) == 1
    assert statuses(folder) == ["COMPLETE", "COMPLETE", "ERROR", "ERROR"]
    assert "the planted fault" in (folder / "report.md").read_text()
    before = snapshot(folder, "01")
    monkeypatch.setenv("FAULTS", "off")
    assert main(run) == 0
    assert statuses(folder) == ["COMPLETE"] * 4
    assert snapshot(folder, "01") == before


def test_fail_fast_starts_no_more_jobs(tmp_path, sweep):
    assert main(["train", *sweep, "seed=0,1", at_step("fail", 1), "sweep.fail_fast=true"]) == 1
    assert statuses(tmp_path / "sweep") == ["ERROR", "QUEUED"]


def test_adding_values_or_an_axis_runs_only_the_new_jobs(tmp_path, sweep):
    expkit.train([*sweep, "optimizer.lr=0.1,0.2"])
    before = snapshot(tmp_path / "sweep", "01")
    results = expkit.train([*sweep, "seed=1,0", "optimizer.lr=0.2,0.1"])
    assert [result.folder[-1] for result in results] == ["2", "3", "1", "0"]
    assert snapshot(tmp_path / "sweep", "01") == before


def test_a_sweep_killed_in_its_fourth_job_resumes_on_its_frozen_configs(
    tmp_path, sweep, monkeypatch
):
    folder, recipe = tmp_path / "sweep", tmp_path / "conf/experiment/mine.yaml"
    recipe.parent.mkdir(parents=True)
    recipe.write_text("# @package _global_\noptimizer: {lr: 0.02}\n")
    run = [
        *sweep,
        "experiment=mine",
        "hardware.devices=1,2",
        "seed=0,1,2",
        "-cd",
        tmp_path / "conf",
    ]
    with started("train", *run, "checkpoint.every_steps=1", at_step("hang", 2, rank=1), "-m"):
        wait_until(lambda: list(folder.glob("3/checkpoints/*/checkpoint.json")))
    before = snapshot(folder, "012")
    recipe.write_text("# @package _global_\noptimizer: {lr: 0.5}\n")
    monkeypatch.setenv("FAULTS", "off")
    assert main(["resume", str(folder)]) == 0
    assert snapshot(folder, "012") == before
    assert len(list(csv.DictReader((folder / "report.csv").open()))) == 6
    assert at(folder / "5").read_tree("config.yaml")["optimizer"]["lr"] == 0.02
    assert len(json.loads((folder / "3/provenance.json").read_text())["earlier"]) == 1


def test_parallel_jobs_overlap_and_agree_with_jobs_in_turn(tmp_path, sweep):
    together = expkit.train([*sweep, "seed=0,1", "sweep.parallel=2"])
    in_turn = expkit.train([*sweep, "seed=0,1", f"run.dir={tmp_path}/in turn"])
    assert [it.metrics for it in together] == [it.metrics for it in in_turn]
    assert max(it.started for it in together) < min(it.started + it.seconds for it in together)


def test_a_dry_sweep_writes_nothing(tmp_path, sweep, capsys):
    assert expkit.train([*sweep, "seed=0,1", "run.dry=true"]) == []
    assert capsys.readouterr().out.count("would run") == 2
    assert not (tmp_path / "sweep").exists()


def test_optuna_searches_on_the_monitor_and_the_report_names_the_winner(tmp_path, sweep):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=2"]
    search += ["optimizer.lr=tag(log,interval(1e-4,0.1))", "run.monitor=val/loss", "-m"]
    results = expkit.train([*sweep, *search])
    assert len(results) == 4 and (tmp_path / "sweep/status.txt").read_text() == "COMPLETE\n"
    assert expkit.train([*sweep, *search]) == results
    best = at(min(results, key=lambda result: result.monitor.best).folder)
    report = (tmp_path / "sweep/report.md").read_text()
    assert re.search(rf"Winner.* in folder {best.url[-1]}\.", report)


@pytest.mark.slow
def test_submitit_runs_our_jobs(tmp_path, sweep):
    ours = expkit.train([*sweep, "seed=0,1", f"run.dir={tmp_path}/ours"])
    theirs = expkit.train([*sweep, "seed=0,1", "hydra/launcher=submitit_local", "-m"])
    assert [it.metrics for it in theirs] == [it.metrics for it in ours]
    assert (tmp_path / "sweep/report.html").exists()


def test_bookkeeping_makes_no_new_jobs_and_an_added_timing_job_is_cold(tmp_path, sweep):
    expkit.train([*sweep, "data.workers=0,1"])
    again = expkit.train([*sweep, "data.workers=0,1", "checkpoint.keep=3"])
    assert [result.folder[-1] for result in again] == ["0", "1"]
    assert expkit.train([*sweep, "data.workers=2", "-m"])[0].caches["page"] == "cold"


@pytest.mark.parametrize(
    ("devices", "refusal"), [({"gpus": (Gpu("T4", 7),)}, "1 GPUs"), ({"tpus": 4}, "the whole TPU")]
)
def test_only_jobs_on_the_cpu_can_share_one_accelerators_host(
    tmp_path, monkeypatch, devices, refusal
):
    monkeypatch.setattr("expkit_launchers.sweeps.this_machine", lambda: Machine(2, **devices))
    sweep = ["seed=0,1", "sweep.parallel=2", "run.dry=true", f"run.dir={tmp_path}"]
    expkit.train([*sweep, "hardware=cpu"])
    with pytest.raises(expkit.InputError, match=refusal):
        expkit.train(sweep)
