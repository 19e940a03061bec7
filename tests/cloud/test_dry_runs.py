import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import expkit
from discovery import check_request
from expkit.config.composing import CONF
from expkit.errors import InputError
from expkit_launchers.cloud.script import _quoted

PRESETS = sorted(it.stem for it in CONF.glob("hardware/*") if it.stem[:4] in ("gce_", "tpu_"))
WHERE = ["hardware.project=p", "hardware.zone=us-central1-a", "storage.bucket=b", "run.dry=true"]


@pytest.fixture
def dry(tmp_path, monkeypatch, capsys):
    """What a dry run prints, and its requests, which are checked against Google's documents."""
    monkeypatch.chdir(tmp_path)

    def run(*overrides):
        expkit.train([*WHERE, *overrides])
        shown, bodies = capsys.readouterr().out, []
        for match in re.finditer(
            r"^POST https://(\w+)[^/]*([^?]*)\S*\n(\{.*?^\})", shown, re.M | re.S
        ):
            api = {"compute": "compute.v1", "tpu": "tpu.v2"}[match[1]]
            bodies.append(json.loads(match[3]))
            check_request(api, "POST", match[2], {}, bodies[-1])
        assert not list(tmp_path.iterdir())
        return shown, bodies

    return run


def script_in(body):
    if "tpu" in body:
        return body["tpu"]["nodeSpec"][0]["node"]["metadata"]["startup-script"]
    return body["instanceProperties"]["metadata"]["items"][0]["value"]


@pytest.mark.parametrize(
    "choice",
    [f"hardware={it}" for it in PRESETS]
    + ["experiment=axlearn_c4", "experiment=axlearn_unittests"],
)
def test_each_presets_request_is_valid_and_its_script_passes_shellcheck(dry, choice):
    setup = "hardware.setup='echo $HOME `x` \"y\"'"
    _, (body,) = dry(choice, "data=wds_gcs", "run.dir=gs://b/run", setup)
    shellcheck = Path(sys.executable).with_name("shellcheck")
    done = subprocess.run([shellcheck, "-"], input=script_in(body), text=True, capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("preset", ["gce_l4", "tpu_v4_8"])
def test_the_requests_carry_what_was_asked(dry, preset):
    asked = "subnetwork=inner", "service_account=sa@p.iam", "reservation=kept", "owner=Ann.B"
    more = "public_ip=false", "labels.team=vision", "zone=[us-east1-b,us-east1-c]"
    _, bodies = dry(f"hardware={preset}", *(f"hardware.{it}" for it in asked + more))
    text = json.dumps(bodies[1])
    assert all(it in text for it in ("inner", "sa@p.iam", "kept", '"ann_b"', "vision", "east1-c"))
    assert "accessConfigs" not in text and '"enableExternalIps": true' not in text
    assert re.search('"spot"|SPOT', json.dumps(dry(f"hardware={preset}", "hardware.spot=true")[1]))


def test_a_sweep_states_the_most_machine_hours_and_a_benchmark_shares_a_machine(dry):
    hours = "hardware.timeout_min=55", "run.dir=gs://b/sweep", "-m"
    shown, bodies = dry(
        "hardware=gce_l4,tpu_v5e_16", "seed=0,1", "hardware.share_machine=false", *hours
    )
    assert len(bodies) == 4 and "At most 10.0 machine-hours" in shown
    shown, bodies = dry("hardware=gce_l4", "data.workers=0,1,2", *hours)
    assert len(bodies) == 1 and "At most 1.0 machine-hours" in shown


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("hardware.project=null", "needs hardware.project"),
        ("storage.bucket=null", "needs a bucket"),
        ("hardware.zone=us-central1", "not a zone"),
        ("hardware.timeout_min=0", "above 0"),
        ("hardware.labels.expkit=x", "no label of yours"),
        ("hardware.spot=true hardware.detach=true", "needs its launcher"),
        ("seed=0,1 hardware.detach=true", "waiting jobs"),
        ("hardware.env.HF_TOKEN=abcdef123456", "Secret Manager"),
        ("hardware.secret_manager=[a-b]", "VARIABLE@SECRET"),
        ("dataset=image_folder dataset.path=.", "not sent to the hosts"),
        ("dataset=image_folder dataset.path=set storage.copy_from=/data", "not sent to the hosts"),
        ("hardware=tpu_v4_8 hardware.machine_type=v4-32", "hardware.nodes=4"),
        ("hardware=gce_t4x4 data.batch_size=50", "does not divide"),
        ("hydra/launcher=tpu_vm", "does not suit"),
        ("hardware=cpu hardware.detach=true", "for cloud hardware"),
    ],
)
def test_what_cannot_work_is_refused(dry, overrides, message):
    preset = [] if overrides.startswith("hardware=") else ["hardware=gce_l4"]
    with pytest.raises(InputError, match=message):
        dry(*preset, *overrides.split())


def test_a_dry_run_imports_none_of_googles_clients(tmp_path):
    code = (
        f"import expkit, sys; expkit.train({[*WHERE, 'hardware=gce_l4,tpu_v4_8']});"
        "assert not [it for it in sys.modules if it.startswith(('google.auth', 'google.cloud.'))]"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.text("a '\"\\$`(){};&|<>*!#\n\té"), min_size=1, max_size=4))
@example(["'", "$(false)", ""])
def test_any_text_reaches_the_script_unchanged(texts):
    script = f'LIST={_quoted(texts)}; printf "%s\\0" "${{LIST[@]}}"'
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split("\0")[:-1] == texts
