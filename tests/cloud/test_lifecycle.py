import json
import signal
import tarfile

import pytest

import expkit
from expkit.cli import main
from expkit.config.overrides import quoted
from expkit.errors import ExpkitError, InputError
from fake_cloud import ZONES, Machine
from running import wait_until

slow = pytest.mark.slow


def test_a_command_runs_from_staged_code_and_its_results_are_collected(site, capsys):
    (site.folder / "job.sh").write_text(
        """echo "on $NODE_RANK"; echo '{"x": 2}' >$EXPKIT_METRICS"""
    )
    (result,) = site.run(run := r"NAME=job; bash \${NAME}.sh")
    assert (result.status, result.metrics, site.status()) == ("COMPLETE", {"x": 2}, "COMPLETE")
    assert (site.folder / "run/logs/rank-0.log").read_text() == "on 0\n"
    shown = capsys.readouterr().out
    assert "on 0" in shown and "Deadline: " in shown
    made = json.loads((site.folder / "run/provenance.json").read_text())
    assert made["directory"] == str(site.folder) and made["command"].startswith("expkit train")
    assert site.cloud.is_empty() and not site.cloud.refused_commands()
    site.run(run)
    assert len(site.cloud.created) == 1


@slow
def test_every_host_runs_the_command_and_host_0_waits_for_the_last(site):
    site.run('sleep $((NODE_RANK * 4)); echo "$NODE_RANK of $NUM_NODES"', nodes=2)
    for rank in (0, 1):
        assert (site.folder / f"run/logs/rank-{rank}.log").read_text() == f"{rank} of 2\n"
    assert site.cloud.is_empty()


@slow
def test_one_hosts_failure_ends_the_others(gce):
    with pytest.raises(ExpkitError, match="exited with 7 on host 1"):
        gce.run("[ $NODE_RANK = 0 ] || exit 7; sleep 600", nodes=2)
    assert gce.cloud.is_empty() and len(gce.cloud.created) == 1


@slow
def test_secrets_come_from_secret_manager_and_are_kept_nowhere(gce, monkeypatch, capsys):
    secret = gce.cloud.secrets["hub"] = "s3cr3t-Value-0123"
    monkeypatch.setenv("HUB_TOKEN", secret)
    text = "it's $(touch x) `y` \\"
    gce.run(
        f"echo $COPY; test $(printf %s $COPY | wc -c) = {len(secret)}; cat ../note",
        "hardware.env.COPY=${oc.env:HUB_TOKEN}",
        f"hardware.env.NOTE={quoted(text)}",
        "hardware.secret_manager=[HUB_TOKEN@hub]",
        f"hardware.setup={quoted('echo $HUB_TOKEN; printenv NOTE >../note')}",
    )
    assert text in (gce.folder / "run/logs/rank-0.log").read_text()
    store = gce.bucket.store()
    kept = b"".join(store.get(name) for name in store.list().names).decode(errors="replace")
    assert secret not in kept + json.dumps(gce.cloud.bodies) + capsys.readouterr().out


@slow
def test_a_second_boot_continues_without_a_second_set_up(gce, tmp_path):
    first, setups = tmp_path / "first", tmp_path / "setups"
    run = f"[ -e {first} ] || {{ touch {first}; sleep 600; }}"
    gce.run(run, "hardware.detach=true", f"hardware.setup='echo once >>{setups}'")
    wait_until(first.exists)
    gce.cloud.hosts[0].power_off()
    gce.cloud.hosts[0].boot()
    wait_until(gce.cloud.is_empty)
    assert main(["status", "run", "--wait"]) == 0
    assert setups.read_text() == "once\n"


@slow
def test_a_detached_job_is_watched_stopped_and_resumed_from_its_folder(site, tmp_path, capsys):
    gate, where = tmp_path / "gate", ["gs://bucket/job", f"storage.endpoint={site.bucket.endpoint}"]
    run = f"echo waiting; touch {gate}.reached; [ -e {gate} ] || sleep 600"
    (result,) = expkit.train(site.command(run, f"run.dir={where[0]}", "hardware.detach=true"))
    assert result.status == "QUEUED"
    assert main(["resume", *where]) == 2
    wait_until(gate.with_suffix(".reached").exists)
    assert main(["stop", *where]) == 0
    assert site.remote("job").written_status() == "STOPPED" and site.cloud.is_empty()
    gate.touch()
    assert main(["resume", *where]) == 0
    assert main(["status", *where, "--wait"]) == 0
    capsys.readouterr()
    assert main(["logs", *where]) == 0
    assert capsys.readouterr().out == "waiting\nwaiting\n"
    wait_until(site.cloud.is_empty)


def test_stop_deletes_a_detached_job_that_is_still_queued(site):
    site.cloud.stays_queued = True
    site.run("echo", "hardware.detach=true")
    assert site.status() == "QUEUED" and site.cloud.machines
    assert main(["stop", "run"]) == 0
    assert site.status() == "STOPPED" and site.cloud.is_empty()


@slow
def test_a_sweep_runs_side_by_side_or_where_each_jobs_hardware_says(gce):
    gce.run("echo $FAKE_HOST", "hardware.cloud=gce,null", "seed=0,1", "sweep.parallel=2", "-m")
    logs = [(gce.folder / f"run/{job}/logs/rank-0.log").read_text().strip() for job in range(4)]
    assert sorted(map(bool, logs)) == [False, False, True, True]
    assert len(gce.cloud.created) == 2 and gce.cloud.is_empty()
    assert (gce.folder / "run/report.md").exists()


@slow
def test_a_detached_sweep_on_one_machine_goes_on_past_a_failure(gce, capsys):
    more = "hardware.share_machine=true", "hardware.detach=true", "-m"
    gce.run("exit $CODE", *more, "hardware.env.CODE=3,0")
    assert main(["status", "run", "--wait"]) == 1
    assert [gce.status(f"run/{job}") for job in (0, 1)] == ["ERROR", "COMPLETE"]
    assert "1 ERROR, 1 COMPLETE" in capsys.readouterr().out
    assert main(["report", "run"]) == 0
    wait_until(gce.cloud.is_empty)
    assert gce.cloud.deleted_by == ["host"]


@slow
def test_one_job_of_a_detached_machine_does_not_take_it_from_another(gce, tmp_path, capsys):
    more = "hardware.share_machine=true", "hardware.detach=true", "hardware.env.JOB=0,1,2", "-m"
    started = tmp_path / "started"
    gce.run(f"[ $JOB != 0 ]; trap 'echo saved' TERM; touch {started}; sleep 600", *more)
    wait_until(started.exists)
    assert main(["resume", "run/0"]) == 2 and "shares a machine" in capsys.readouterr().err
    assert main(["stop", "run/2"]) == 0 and gce.cloud.is_empty()
    assert main(["status", "run", "--wait"]) == 1 and gce.status("run/1") == "STOPPED"
    assert "saved" in (gce.folder / "run/1/logs/rank-0.log").read_text()


def test_each_machine_installs_only_what_its_own_jobs_need(gce):
    gce.cloud.stays_queued = True
    gce.run("echo", "hardware.pip=[],[einops]", "hardware.detach=true", "sweep.parallel=2", "-m")
    store, wanted = gce.bucket.store("expkit/code"), []
    for name in store.list().names:
        assert any(name in it.metadata["startup-script"] for it in gce.cloud.machines.values())
        with store.open_read(name) as file, tarfile.open(fileobj=file) as code:
            wanted.append(b"einops" in code.extractfile("requirements.txt").read())
    assert sorted(wanted) == [False, True]


@slow
def test_a_longer_run_that_is_stopped_while_staging_is_not_complete(gce, monkeypatch):
    gce.run("echo", "trainer.max_epochs=1")
    monkeypatch.setattr(
        "expkit_launchers.cloud.lifecycle.record_launch",
        lambda *_: signal.raise_signal(signal.SIGINT),
    )
    with pytest.raises(ExpkitError, match="Stopped"):
        gce.run("echo", "trainer.max_epochs=2")
    assert gce.status() == "STOPPED" and len(gce.cloud.created) == 1


def test_nothing_is_rented_for_an_account_that_could_not_delete_it(site):
    site.cloud.role = "roles/viewer"
    with pytest.raises(InputError, match="may not delete its own machine"):
        site.run("echo")
    assert not site.cloud.bodies


def test_a_zone_far_from_the_bucket_needs_consent(gce):
    gce.cloud.stays_queued = True
    far = "hardware.zone=[us-central1-a,europe-west4-a]", "hardware.detach=true"
    with pytest.raises(InputError, match="europe-west4-a would pay"):
        gce.run("echo", *far)
    assert not gce.cloud.bodies
    gce.run("echo", *far, "hardware.far_zones=true")


def test_many_hosts_are_refused_a_large_set_that_is_not_prepared(gce, monkeypatch):
    monkeypatch.setattr("expkit_launchers.cloud.preflight.LARGE_BYTES", 10)
    gce.cloud.stays_queued, store = True, gce.bucket.store("set")
    store.write("shards/train-0.tar", b"x" * 11)
    data = "dataset=image_folder", "dataset.path=set", "data=wds_gcs", "hardware.detach=true"
    with pytest.raises(InputError, match="expkit prepare"):
        expkit.train([*gce.overrides(nodes=2), *data])
    assert not gce.cloud.bodies
    store.write(".expkit/indexes/0/manifest.json", b"{}")
    expkit.train([*gce.overrides(nodes=2), *data])


@pytest.mark.parametrize(("status", "message"), [(403, "roles/(compute|tpu)"), (400, "like that")])
def test_a_refused_request_ends_the_job_at_once(site, status, message):
    site.cloud.denies = status
    with pytest.raises(ExpkitError, match=message) as raised:
        site.run("echo")
    assert "may cost money" not in str(raised.value)


def test_gc_deletes_only_what_is_ours_and_left_over(site, monkeypatch, capsys):
    cloud = site.cloud
    cloud.stays_queued = True
    for name in ("live", "expired", "ended"):
        expkit.train(site.command("echo", f"run.dir={name}", "hardware.detach=true"))
    live, expired, ended = (machines[0] for machines in cloud.created)
    expired.labels["expkit-expiry"] = "1"
    site.bucket.store().write(f"{ended.metadata['expkit-folder']}/ended-0.txt", b"finished")
    for name, labels in (("theirs-0", {}), ("expkit-copy-0", dict(expired.labels))):
        cloud.machines[name] = Machine(name, ZONES[0], labels, {}, is_tpu=live.is_tpu)
    words = ["gc", *cloud.overrides()[:3], *site.bucket.overrides()]
    monkeypatch.setattr("builtins.input", lambda _: "n")
    assert main(words) == 0 and len(cloud.machines) == 5
    assert capsys.readouterr().out.count("left over: ") == 2
    assert main([*words, "--yes"]) == 0
    assert set(cloud.machines) == {live.name, "theirs-0", "expkit-copy-0"}
