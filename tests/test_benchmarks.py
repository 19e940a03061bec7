"""The arithmetic behind `make bench`'s ratios and verdicts."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("comparison")


def test_contenders_take_turns_and_a_peer_runs_at_its_best_settings(bench):
    calls, rates, tuned = [], iter([90, 60, 10]), {}

    def expkit():
        calls.append("expkit")
        return next(rates)

    def peer(workers, copy):
        calls.append("peer")
        return {2: 10, 4: 20, 8: 15}[workers] * {"plain": 1, "marked": 2}[copy]

    choices = {"workers": [2, 4, 8], "copy": ["plain", "marked"]}
    contenders = [
        bench.ours(expkit),
        bench.Contender("peer", peer, choices=choices),
        bench.Contender("stock", lambda: 5),
    ]
    targets = [bench.times(1.5, bench.BEST), bench.times(2, bench.BEST)]
    comparison = bench.Comparison("input", "pictures/s", contenders, targets)
    comparison.run(3, tuned)
    assert list(tuned.values()) == [{"workers": 4, "copy": "marked"}]
    assert calls[-4:] == ["peer", "expkit", "expkit", "peer"]
    assert (comparison.lead(bench.BEST), comparison.lead("stock")) == (1.5, 12)
    assert list(comparison.verdicts().values()) == ["met", "MISSED"]


def test_a_failed_peer_is_kept_with_its_reason_and_less_time_is_a_lead(bench):
    def missing():
        raise bench.Failed("No module named 'it'")

    failing = bench.Contender("it", missing)
    peers = [bench.Contender("slow", lambda: 8), bench.Contender("quick", lambda: 4), failing]
    targets = [bench.times(2, "it")]
    comparison = bench.Comparison("start", "s", [bench.ours(lambda: 2), *peers], targets)
    comparison.run(2, {})
    assert failing.failure == "No module named 'it'"
    assert comparison.lead(bench.BEST) == 2
    assert comparison.verdicts() == {"2x it": "not judged"}
