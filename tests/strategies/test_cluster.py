import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

import expkit
from expkit.config.composing import Composer
from expkit.config.schema import to_tree
from expkit.errors import ExpkitError, InputError
from faults import at_step
from hosts import cluster, ended, free_address, running, two_hosts
from needs import need_horovod, need_program
from running import EXPKIT, alive, at, descendants, losses, tiny, traced, train, wait_until
from samples import wds_shards, write_files

slow = pytest.mark.slow
FIRST, SECOND = "hardware.node_rank=0", "hardware.node_rank=1"


@pytest.fixture(scope="module")
def job(pictures):
    return [*tiny(pictures, batch_size=12), "trainer.max_epochs=2", "data.trace=true", "logger=csv"]


@pytest.fixture(scope="module")
def one_host(job, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("one-host"), *job)
    return folder


def assert_alike(folder, reference):
    ours, theirs = at(folder).result(), at(reference).result()
    assert traced(folder) == traced(reference) != {}
    assert ours.data_fingerprint == theirs.data_fingerprint
    assert losses(folder) == pytest.approx(losses(reference), abs=1e-4)
    assert ours.metrics == pytest.approx(theirs.metrics, abs=1e-4)


def await_gate(gate, leader):
    wait_until(lambda: gate.exists() or leader.poll() is not None)
    assert gate.exists(), leader.stdout.read()


def test_the_same_command_on_two_hosts_runs_one_sweep(tmp_path, job, one_host):
    """On two devices each, so that fsdp shards within a host and replicates across them."""
    blocks = "[{strategy:[ddp]},{strategy:[fsdp],strategy.args.replicate_across_hosts:[true]}]"
    words = [
        *job,
        *cluster(),
        "hardware.devices=2",
        f"run.dir={tmp_path}",
        f"sweep.blocks={blocks}",
    ]
    with running(EXPKIT, "train", *words, SECOND) as other:
        assert "Waiting for host 0" in other.stdout.readline()
        results = expkit.train(words)
        ended(other, 0)
    assert [(result.world_size, result.notes) for result in results] == [(4, [])] * 2
    for result in results:
        assert_alike(result.folder, one_host)


def test_a_host_with_another_config_is_refused_by_name(tmp_path, job):
    words, refusal = [*job, *cluster()], r"Host 1 \(.+\) has another config: seed=7 \(host 0 has 0"
    with running(EXPKIT, "train", *words, SECOND, "seed=7", "data.workers=1") as other:
        with pytest.raises(InputError, match=refusal + r"\)\. "):
            train(tmp_path, *words, FIRST)
        assert "another config" in ended(other, 2)


@pytest.mark.parametrize("change", [lambda it: it + b"0", lambda it: it[:-1] + b"0"])
def test_a_host_with_other_data_is_refused_by_name(tmp_path, job, pictures, change):
    copy, name = shutil.copytree(pictures, tmp_path / "copy"), "train/a/0.jpg"
    write_files(copy, {name: change((copy / name).read_bytes())})
    words = [*job, *cluster()]
    with running(EXPKIT, "train", *words, SECOND, f"dataset.path={copy}") as other:
        with pytest.raises(InputError, match=rf"Host 1 \(.+\): {copy} holds other data"):
            train(tmp_path / "run", *words, FIRST)
        ended(other, 2)


@pytest.mark.parametrize(("number", "other"), [(FIRST, 1), (SECOND, 0)])
def test_a_host_that_never_comes_ends_the_wait(tmp_path, job, number, other):
    with pytest.raises(ExpkitError, match=f"^Lost host {other}: .*join_timeout_s=1 "):
        train(tmp_path, *job, *cluster(), number, "hardware.join_timeout_s=1")


@slow
def test_one_hosts_error_is_reported_and_not_its_echo(tmp_path, job):
    words = [*job, *cluster(), at_step("fail", 2, rank=1)]
    with running(EXPKIT, "train", *words, SECOND) as other:
        with pytest.raises(ExpkitError, match=r"^Host 1 \(.+\): Rank 1 failed: .*planted fault"):
            train(tmp_path, *words, FIRST)
        assert "planted fault" in ended(other, 1)


@slow
def test_a_stored_request_stops_on_any_hosts_signal_and_survives_a_silent_host(
    tmp_path, job, one_host
):
    gate = tmp_path / "gate"
    held = f"trainer.callbacks.gate={{_target_:spies.Gate,path:{gate},steps:[1,4]}}"
    asked = [*job, held, "hardware=gpu", "checkpoint.every_steps=1", "hardware.lost_timeout_s=5"]
    folder = at(tmp_path / "run")
    folder.write_tree("request.yaml", to_tree(Composer().config(asked)))

    def host(number, nodes, address):
        place = ["--node-rank", number, "--nodes", nodes, "--address", address]
        return running(sys.executable, "-m", "expkit_launchers.host", folder.url, *place)

    with host(0, 2, address := free_address()) as first, host(1, 2, address) as second:
        await_gate(gate, first)
        second.terminate()
        for process in (first, second):
            assert "Stopped. To continue" in ended(process, 1)
    assert (folder.result().status, folder.result().steps) == ("STOPPED", 2)
    with host(0, 2, address) as first, host(1, 2, address) as second:
        await_gate(gate, first)
        family = descendants(first) + descendants(second)
        os.kill(second.pid, signal.SIGSTOP)
        ended(first, 1)
    assert folder.result().status == "ERROR"
    assert folder.result().error.startswith("Lost host 1") and "silent" in folder.result().error
    wait_until(lambda: not alive(family))
    with host(0, 1, address) as alone:
        ended(alone, 0)
    assert_alike(folder, one_host)
    assert yaml.safe_load(folder.store.get("request.yaml"))["hardware"]["name"] == "gpu"


@slow
def test_two_hosts_with_their_own_disks_halve_the_fetching_and_one_finishes_alone(tmp_path):
    data = wds_shards(tmp_path / "bucket/set", size=(96, 96), train=[400, 360, 200], val=[6])
    common = [*tiny(data, batch_size=8), "data.trace=true", "logger=csv", "trainer.max_epochs=1"]
    common += ["checkpoint.every_steps=40", "optimizer=sgd", "optimizer.lr=0.01"]
    train(tmp_path / "one-host", *common, "data=wds_local")
    with running(EXPKIT, "prepare", *common, "data=wds_local") as preparing:
        ended(preparing, 0)
    gate = tmp_path / "gate"
    held = f"trainer.callbacks.gate={{_target_:spies.Gate,path:{gate},steps:[119]}}"
    words = [*common, "data=wds_gcs", "dataset.path=set", "strategy=fsdp", held, "run.dir=run"]
    with (
        two_hosts(tmp_path) as (first, second),
        first.bucket(data.parent) as near,
        second.bucket(data.parent) as far,
    ):
        words += cluster(f"{first.address}:29500")
        with first.run(EXPKIT, "train", *words, *near.overrides()) as leader:
            wait_until(lambda: "Waiting for host 1" in leader.stdout.readline() or leader.poll())
            with second.run(EXPKIT, "train", *words, *far.overrides()) as late:
                await_gate(gate, leader)
                wait_until((first.disk / "run/checkpoints/step-00000080/checkpoint.json").exists)
                late.kill()
                assert "gathered to host 0" in ended(leader, 1)
        folder = at(first.disk / "run")
        assert folder.result().error.startswith("Lost host 1")
        assert not (second.disk / "run").exists()
        whole = sum(path.stat().st_size for path in data.glob("shards/*.tar"))
        assert all(0.3 * whole < bucket.bytes <= 0.6 * whole for bucket in (near, far))
        with first.run(EXPKIT, "resume", "run", "hardware.nodes=1", "hardware.devices=1") as alone:
            assert "Continuing after step 80" in ended(alone, 0)
    assert_alike(folder, tmp_path / "one-host")


@slow
def test_a_host_without_the_folder_resumes_and_scores_through_host_0(tmp_path, job):
    need_horovod()
    with two_hosts(tmp_path) as (first, second):
        words = [*job, "run.dir=run", "schedule=constant", "dataset.test=val"]
        train(tmp_path / "whole", *words, f"run.dir={tmp_path}/whole")
        train(first.disk / "run", *words, f"run.dir={first.disk}/run", "trainer.max_epochs=1")
        words += ["strategy=horovod", *cluster(f"{first.address}:29500")]
        with first.run(EXPKIT, "train", *words) as one, second.run(EXPKIT, "train", *words) as two:
            assert "Continuing after step 3" in ended(one, 0)
            ended(two, 0)
    assert_alike(first.disk / "run", tmp_path / "whole")
    assert "Rank 1 of 2" in (first.disk / "run/logs/rank-1.log").read_text()


STARTERS = {
    "torchrun": "--nproc-per-node 2 --master-addr 127.0.0.1 --no-python",
    "horovodrun": "--gloo -np 2 -H 127.0.0.1:2 --network-interface lo --disable-cache",
    "mpirun": "--allow-run-as-root --oversubscribe --bind-to none -np 2 "
    "--mca oob_tcp_if_include lo --mca btl_tcp_if_include lo",
}


@slow
@pytest.mark.parametrize("starter", STARTERS)
def test_a_users_own_launcher_starts_one_job(tmp_path, job, one_host, starter):
    program, strategy = Path(EXPKIT).with_name(starter), "ddp"
    if starter == "mpirun":
        need_program(program := starter)
    if starter == "horovodrun":
        need_horovod()
        strategy = "horovod"
    words = [EXPKIT, "train", *job, "hardware=cluster", f"strategy={strategy}"]
    # In a namespace, since these programs listen on every interface.
    with (
        two_hosts(tmp_path) as (host, _),
        host.run(program, *STARTERS[starter].split(), *words) as it,
    ):
        ended(it, 0)
    (folder,) = host.disk.glob("outputs/*/*")
    assert at(folder).result().world_size == 2
    assert_alike(folder, one_host)
