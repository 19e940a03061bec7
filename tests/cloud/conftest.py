from dataclasses import dataclass
from pathlib import Path

import pytest

import expkit
from buckets import Bucket, writable_bucket
from expkit.config.overrides import quoted
from expkit.runs.folder import RunFolder
from fake_cloud import Cloud, fake_cloud

_PRESETS = {
    "gce": ["hardware=gce_cpu"],
    "tpu_vm": ["hardware=tpu_v4_8", "strategy=ddp", "hardware.accelerator=cpu"],
}


@dataclass
class Site:
    """A fake cloud, a bucket, and a project folder to start from."""

    kind: str
    cloud: Cloud
    bucket: Bucket
    folder: Path

    def overrides(self, nodes=1):
        sizes = [f"hardware.machine_type=v4-{8 * nodes}"] * (self.kind == "tpu_vm")
        ours = [*_PRESETS[self.kind], *sizes, f"hardware.nodes={nodes}", "hardware.devices=1"]
        return [*ours, *self.cloud.overrides(), *self.bucket.overrides()]

    def command(self, text, *more, nodes=1):
        return [*self.overrides(nodes), "task=command", f"task.run={quoted(text)}", *more]

    def run(self, text, *more, nodes=1):
        return expkit.train(self.command(text, "run.dir=run", *more, nodes=nodes))

    def remote(self, name):
        return RunFolder.at(f"{self.bucket.url}/{name}", self.bucket.config())

    def status(self, name="run"):
        return (self.folder / name / "status.txt").read_text().strip()


@pytest.fixture
def gce(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    with writable_bucket() as bucket, fake_cloud(tmp_path / "cloud") as cloud:
        yield Site("gce", cloud, bucket, project)


@pytest.fixture(params=list(_PRESETS))
def site(request, gce):
    gce.kind = request.param
    return gce
