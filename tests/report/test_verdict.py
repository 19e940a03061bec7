import random
import re
import subprocess
import sys

import pytest

from expkit.config.schema import Config, leaves, to_tree
from expkit.report.verdict import verdict
from expkit.runs.result import Result
from report.made import result_of, tree_of


@pytest.mark.parametrize(
    ("figures", "limit"),
    [
        ({"storage": 0.6, "decoding": 0.2}, "storage"),
        ({"storage": 0.05, "decoding": 0.3}, "decoding"),
        ({"storage": 0.12, "decoding": 0.1}, "storage"),
        ({"storage": 0.05, "decoding": 0.1, "communication": 0.1}, "model"),
        ({"decoding": 0.25, "communication": 0.4}, "communication"),
        ({"decoding": 0.1, "probe": "input"}, "decoding"),
    ],
)
def test_the_limit_follows_the_measured_shares(figures, limit):
    assert verdict(result_of(**figures), tree_of({})).limit == limit


def test_without_workers_decoding_must_outweigh_the_model():
    limits = [
        verdict(result_of(decoding=share), tree_of({"data.workers": 0})).limit
        for share in (0.3, 0.6)
    ]
    assert limits == ["model", "decoding"]


def test_a_run_without_steady_steps_gets_no_verdict():
    assert verdict(Result(), tree_of({})) is None


@pytest.mark.parametrize(
    ("figures", "settings", "advised"),
    [
        ({"storage": 0.7}, {"data": "files_gcs", "data.readahead": 0}, "data.readahead=auto"),
        ({"storage": 0.7}, {"data": "files_gcs"}, "data=wds_gcs"),
        ({"storage": 0.7}, {"data": "wds_gcs", "storage.cache_gb": 0}, "storage.cache_gb=auto"),
        ({"storage": 0.7}, {"data": "wds_local", "data.readahead": 0}, "faster disk"),
        ({"decoding": 0.7}, {"data.workers": 0}, "data.workers=1"),
        ({"decoding": 0.7}, {"data.workers": 3}, "data.workers=6"),
        ({"communication": 0.7}, {"strategy": "fsdp"}, "strategy=ddp"),
        ({}, {"hardware.accelerator": "cpu"}, "hardware=gpu"),
        ({}, {"hardware.accelerator": "cuda", "hardware.precision": "32-true"}, "precision=auto"),
    ],
)
def test_advice_suits_the_config(figures, settings, advised):
    assert advised in verdict(result_of(**figures), tree_of(settings)).advice


def test_advice_names_real_keys_and_never_what_is_already_set():
    chance, known = random.Random(0), dict(leaves(to_tree(Config())))
    choices = {
        "data": ["files_local", "files_gcs", "wds_local", "wds_gcs", "wds_gcsfuse"],
        "strategy": ["ddp", "fsdp", "dp"],
        "data.workers": [0, 2, "auto"],
        "data.readahead": [0, 8, "auto"],
        "data.decoded_cache_gb": [0, 4],
        "storage.cache_gb": [0, "auto"],
        "hardware.accelerator": ["cpu", "cuda"],
        "hardware.precision": ["32-true", "bf16-mixed"],
        "hardware.compile": [True, False],
        "model.activation_checkpointing": [True, False],
    }
    for _ in range(300):
        settings = {key: chance.choice(values) for key, values in choices.items()}
        figures = chance.choice([{}, {"storage": 0.5}, {"decoding": 0.5}, {"communication": 0.5}])
        advice = verdict(result_of(**figures), tree_of(settings)).advice
        assert set(re.findall(r"[a-z]+\.[a-z_]+", advice)) <= set(known)
        for key, value in re.findall(r"([a-z_.]+)=(\w+)", advice):
            assert str(settings.get(key)).lower() != value


def test_importing_the_verdict_brings_in_no_more_of_the_report():
    code = "import sys, expkit.report.verdict; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "expkit.report.jobs"} & set(modules)
