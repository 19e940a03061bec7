"""Both launchers through each fault: the right status, and nothing left alive."""

import signal
import threading

import pytest

from expkit.cli import main
from expkit.errors import ExpkitError
from fake_cloud import ZONES
from running import started, wait_until

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def nothing_outlives_its_job(site):
    yield
    assert site.cloud.is_empty() and site.cloud.most_at_once <= 1


def in_background(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    return thread


@pytest.mark.parametrize(("fault", "remedy"), [("capacity", "more zones"), ("quota", "quotas")])
def test_a_refusal_in_every_zone_is_an_error_that_names_the_remedy(site, fault, remedy, capsys):
    site.cloud.refusals = dict.fromkeys(ZONES, fault)
    with pytest.raises(ExpkitError, match=f"{ZONES[1]}.*{remedy}"):
        site.run("echo", f"hardware.zone=[{','.join(ZONES)}]")
    assert site.status() == "ERROR" and f"{ZONES[0]}: " in capsys.readouterr().out


@slow
def test_the_next_zone_is_tried_and_a_lost_reply_makes_no_second_machine(site):
    site.cloud.refusals = {ZONES[0]: "capacity"}
    create = site.cloud._create

    def losing(query, body, zone, make):
        site.cloud.lost_replies += zone == ZONES[1] and not site.cloud.hosts
        return create(query, body, zone, make)

    site.cloud._create = losing
    site.run("echo", f"hardware.zone=[{','.join(ZONES)}]")
    assert site.status() == "COMPLETE" and len(site.cloud.hosts) == 1


def test_a_failed_install_shows_its_log_and_ends_the_job(site, capsys):
    with pytest.raises(ExpkitError, match=r"Host 0 failed; see .*boot-0\.log"):
        site.run("echo", "hardware.python=null")  # the fake's python3 and apt-get only refuse
    assert "apt-get -qq" in capsys.readouterr().out
    assert site.status() == "ERROR" and len(site.cloud.created) == 1


@slow
def test_a_failed_set_up_on_another_host_ends_them_all_with_its_log(site):
    setup = "hardware.setup='[[ $PWD != *-1/work ]] || { echo broken here; false; }'"
    with pytest.raises(ExpkitError, match="Host 1 failed") as raised:
        site.run("echo", setup, nodes=2)
    assert "broken here" in raised.value.traceback and site.status() == "ERROR"


@slow
def test_a_fault_in_the_users_code_is_not_retried(site):
    with pytest.raises(ExpkitError, match=r"task\.run exited with 3"):
        site.run("exit 3", "hardware.spot=true")
    assert site.status() == "ERROR" and len(site.cloud.created) == 1


@slow
def test_a_preemption_and_another_during_recovery_are_both_survived(site, tmp_path):
    cloud, mark = site.cloud, tmp_path / "mark"

    def preempt():
        wait_until(mark.exists)
        cloud.hosts[0].preempted = True
        wait_until(lambda: len(cloud.hosts) == 2)
        cloud.lose(cloud.hosts[1])  # while it boots, and without notice

    in_background(preempt)
    run = f"[ -e {mark} ] || {{ trap 'echo saved' TERM; touch {mark}; sleep 600; }}"
    site.run(run, "hardware.spot=true")
    assert site.status() == "COMPLETE" and len(cloud.created) == 3
    assert "saved" in (site.folder / "run/logs/rank-0.log").read_text()


@slow
def test_machines_are_replaced_only_so_often_without_progress(site):
    cloud = site.cloud

    def preempt():
        for number in range(2):
            wait_until(lambda number=number: len(cloud.hosts) > number)
            cloud.lose(cloud.hosts[number])

    in_background(preempt)
    with pytest.raises(ExpkitError, match="max_restarts"):
        site.run("sleep 600", "hardware.spot=true", "hardware.max_restarts=1")
    assert site.status() == "ERROR" and len(cloud.created) == 2


@slow
def test_a_job_stops_at_its_deadline(site):
    with pytest.raises(ExpkitError, match=r"deadline.*expkit resume"):
        site.run("sleep 600", "hardware.timeout_min=0.1")
    assert site.status() == "STOPPED" and len(site.cloud.created) == 1


@slow
def test_a_machine_that_hangs_deletes_itself_at_its_expiry(site):
    times = "hardware.timeout_min=0.05", "hardware.grace_min=0", "hardware.detach=true"
    site.run("sleep 600", *times)
    # The script starts its deleter before its log.
    wait_until(lambda: list(site.cloud.folder.glob("root/*/boot.log")) or site.cloud.is_empty())
    site.cloud.hosts[0].script.send_signal(signal.SIGSTOP)
    wait_until(site.cloud.is_empty)
    assert site.cloud.deleted_by == ["host"]
    assert main(["status", "run", "--wait"]) == 1


@slow
def test_ctrl_c_while_queued_waits_out_a_refused_deletion(site):
    site.cloud.stays_queued, site.cloud.refused_deletions = True, 4
    with started("train", *site.command("echo", "run.dir=run")) as launcher:
        wait_until(lambda: site.cloud.machines)
        launcher.send_signal(signal.SIGINT)
        assert "cannot be deleted yet" in launcher.communicate()[0]
    assert (launcher.returncode, site.status()) == (1, "STOPPED")


@slow
def test_a_job_outlives_its_killed_launcher_and_its_machine_does_not(site, tmp_path):
    gate = tmp_path / "gate"
    run = f"until [ -e {gate} ]; do sleep 0.2; done"
    with started("train", *site.command(run, "run.dir=run")) as launcher:
        wait_until(lambda: site.cloud.machines)
        launcher.kill()
    gate.touch()
    wait_until(site.cloud.is_empty)
    assert site.cloud.deleted_by == ["host"]
    assert main(["status", "run", "--wait"]) == 0 and site.status() == "COMPLETE"
