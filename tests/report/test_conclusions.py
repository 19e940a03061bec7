import random

import pytest

from expkit.report.study import Figure, margin
from expkit.runs.result import Monitor, Status
from report.made import NEW_YEAR, grid, write_run, write_sweep


def worker_sweep(folder, rates):
    """`rates` has each count's repeats."""
    jobs = [{"data.workers": n, "run.repeat": r} for n in rates for r in range(len(rates[n]))]
    write_sweep(folder, jobs, lambda job: {"rate": rates[job["data.workers"]][job["run.repeat"]]})


@pytest.mark.parametrize(
    ("rates", "count", "why"),
    [
        ({0: [50], 1: [80], 2: [98], 4: [100]}, 2, "fewest within noise"),
        ({4: [100], 0: [50], 2: [80]}, 4, "No larger count was tried"),
        ({0: [98], 1: [100], 2: [99]}, 0, "no real difference"),
        ({1: [96, 96.1, 95.9], 2: [100, 100.1, 99.9]}, 2, "It is the fastest"),
        ({1: [75, 90, 105], 2: [85, 100, 115]}, 1, "no real difference"),
        ({0: [40, 240], 1: [100, 320], 2: [200, 620]}, 2, "inconclusive"),
    ],
)
def test_the_fewest_workers_within_noise_are_recommended(tmp_path, report, rates, count, why):
    worker_sweep(tmp_path, rates)
    made = report()
    assert f"Use data.workers={count}." in made.said and why in made.said
    assert "Samples per second, by workers" in made.text("html")


def test_equal_means_are_told_apart_about_one_time_in_twenty():
    chance, alarms = random.Random(0), 0
    for _ in range(3000):
        one, other = (Figure.of([chance.gauss(0, 1) for _ in range(3)]) for _ in range(2))
        alarms += abs(one.mean - other.mean) > margin(one, other, [one, other])
    assert 0.035 < alarms / 3000 < 0.065


def test_scaling_is_measured_against_the_single_strategy(tmp_path, report):
    jobs = grid({"strategy": ["single"], "hardware.devices": [1]})
    jobs += grid({"strategy": ["ddp"], "hardware.devices": [2, 4]})
    rates = {1: 100.0, 2: 180.0, 4: 300.0}
    write_sweep(tmp_path, jobs, lambda job: {"rate": rates[job["hardware.devices"]]})
    made = report()
    assert [row["scaling"] for row in made.table("Jobs")] == ["100%", "90%", "75%"]
    assert "Scaling efficiency is 75% on 4 processes" in made.said


def test_probes_give_the_two_ceilings(tmp_path, report):
    rates = {None: 180.0, "input": 200.0, "model": 500.0}

    def figures(job):
        probe = job["run.probe"]
        return {"rate": rates[probe], "probe": probe, "data_fingerprint": str(probe == "model")}

    write_sweep(tmp_path, grid({"run.probe": rates}), figures)
    said = report().said
    assert "The input has the lower ceiling" in said and "90% of the input's ceiling" in said
    assert "saw the same batches" in said and "Winner" not in said


@pytest.mark.parametrize(("mode", "rate"), [("max", 0.1), ("min", 0.001)])
def test_the_winner_is_the_best_finished_job_in_the_monitors_direction(
    tmp_path, report, mode, rate
):
    scores = {0.001: 0.2, 0.01: 0.5, 0.1: 0.7, 1.0: float("nan"), 2.0: 0.9, 3.0: 0.1}

    def figures(job):
        status = Status.ERROR if job["optimizer.lr"] > 1 else Status.COMPLETE
        return {"monitor": Monitor("bleu", mode, scores[job["optimizer.lr"]]), "status": status}

    write_sweep(tmp_path, grid({"optimizer.lr": scores}), figures, manifest=False)
    assert f"Winner: optimizer.lr={rate}. bleu reached" in report().said


def test_runs_on_different_data_have_no_winner(tmp_path, report):
    write_sweep(tmp_path, grid({"dataset.path": ["cats", "dogs"]}))
    assert "Winner" not in report().said


def test_the_pivot_sets_each_cloud_cell_against_its_local_one(tmp_path, report):
    rates = {"files_gcs": 40.0, "files_local": 120.0, "wds_gcs": 160.0, "wds_local": 160.0}
    published = [
        {
            "when": {"strategy": "ddp", "data": data},
            "figures": {"epoch_seconds": seconds},
            "hardware": "4 x T4",
            "source": "a README",
        }
        for data, seconds in (("files_local", 134), ("files_gcs", 432))
    ]

    def figures(job):
        return {"rate": rates[job["data"]], "emulated": job["data"].endswith("gcs")}

    write_sweep(tmp_path, grid({"strategy": ["ddp", "fsdp"], "data": rates}), figures, published)
    made, times = report(), "\N{MULTIPLICATION SIGN}"
    assert f"ddp files 8.00 24.0* (3.00{times}) ddp wds 6.00 6.00* (1.00{times})" in made.said
    assert made.table("Seconds per epoch as published (4 x T4)")[0]["gcs"] == f"432 (3.22{times})"
    beside = made.table("Seconds per epoch, ours and published")
    assert [(row["ours"], row["published"]) for row in beside] == [
        ("24.0\\*", "432"),
        ("8.00", "134"),
    ]
    assert "Ours ran on 2 cores of a test CPU. Theirs ran on 4 x T4." in made.said
    assert "* Emulated" in made.said and 'title="emulated"' in made.text("html")
    assert [line["emulated"] for line in made.csv[:2]] == ["True", "False"]


def test_a_single_run_is_set_beside_the_published_figure_that_matches_it(tmp_path, report):
    published = [
        {"when": {"trainer.max_epochs": 1}, "figures": {"val/accuracy": 0.978}},
        {
            "when": {"trainer.max_epochs": 15, "strategy": "single"},
            "figures": {"val/accuracy": 0.992},
        },
        {"when": "always", "figures": [1]},
    ]
    settings = {"trainer.max_epochs": 15, "sweep.published": published}
    write_run(tmp_path / "mnist", settings, settled={"strategy": "single"}, score=0.9911)
    [row] = report().table("val/accuracy, ours and published")
    assert (row["ours"], row["published"]) == ("0.9911", "0.992")


@pytest.mark.parametrize(
    ("hashed", "said"),
    [
        (lambda job: "a", "All 4 jobs saw the same batches"),
        (lambda job: f"a{job['seed']}", "The batches differ with seed, as they should"),
        (lambda job: f"a{job['data.workers']}", "! Jobs that should have seen the same batches"),
    ],
)
def test_fingerprints_are_compared_where_they_should_agree(tmp_path, report, hashed, said):
    jobs = grid({"data.workers": [0, 1], "seed": [0, 1]})
    write_sweep(tmp_path, jobs, lambda job: {"data_fingerprint": hashed(job)})
    assert said in report().said


def test_edited_code_shared_caches_notes_and_operators_are_shown(tmp_path, report):
    operator = {"name": "aten::conv2d", "calls": 12, "self_seconds": 0.25, "share": 0.6}
    second = {"code": "new", "caches": {"bytes": "shared"}, "notes": ["It swapped."]}
    second |= {"operators": [operator]}
    write_sweep(
        tmp_path, grid({"data.workers": [0, 1]}), lambda j: second if j["data.workers"] else {}
    )
    made = report()
    assert "edited in mid-sweep. 1 (data.workers=1) ran other code" in made.said
    assert "bytes cold or shared" in made.said
    assert "It swapped. (data.workers=1)" in made.said
    assert "aten::conv2d 12 250 60%" in made.said
    assert made.table("Where the time went")[0]["start-up s"] == "1.20"


@pytest.mark.parametrize(
    ("last", "said"), [(101.0, "No change over time"), (70.0, "Samples per second got worse")]
)
def test_nights_stay_apart_and_the_latest_is_judged_against_the_rest(tmp_path, report, last, said):
    for night, rate in enumerate([100.0, 102.0, 99.0, last]):
        # Named against the order of their dates; a slow night has missed `run.expect`.
        status = Status.ERROR if rate < 90 else Status.COMPLETE
        started = NEW_YEAR + night * 86400
        write_run(
            tmp_path / f"n{9 - night}", {}, str(night), rate=rate, started=started, status=status
        )
    made = report()
    assert [row["run"] for row in made.table("Jobs")] == ["n6", "n7", "n8", "n9"]
    assert said in made.said and "code" not in made.said
    assert "Samples per second, over time" in made.text("html")


def test_a_worker_sweep_does_not_advise_what_it_has_disproved(tmp_path, report):
    figures = [{"rate": 100.0, "decoding": 0.4}, {"rate": 70.0}]
    write_sweep(tmp_path, grid({"data.workers": [0, 1]}), lambda job: figures[job["data.workers"]])
    made = report()
    assert "Use data.workers=0" in made.said and "data.workers=auto" not in made.text("md")


def test_worker_counts_are_not_compared_across_sweeps_that_differ_otherwise(tmp_path, report):
    for workers, cache in ((0, 8), (2, 0)):
        axes = {"data.workers": [workers], "data.decoded_cache_gb": [cache], "optimizer.lr": [1, 2]}
        write_sweep(tmp_path / str(workers), grid(axes))
    assert "Use data.workers" not in report().said
