import shutil

import pytest
import torch
import torch.distributed.checkpoint as dcp

from expkit import InputError
from running import losses, tensors, tiny, train
from using import expkit

LAST = "checkpoints/step-00000006"
ON_TWO = ["strategy=fsdp", "hardware.devices=2"]


def words(pictures):
    return [*tiny(pictures), "trainer.max_epochs=1", "checkpoint.every_steps=4", *ON_TWO]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return tmp_path_factory.mktemp("trained") / "run"


@pytest.fixture
def run(trained, pictures, tmp_path):
    if not trained.exists():
        train(trained, *words(pictures))
    return shutil.copytree(trained, tmp_path / "run")


def spoil_a_weight(run):
    """The lowest bit of one number in rank 1's shard, which leaves a plausible model."""
    name, whole = max(
        ((name, it) for name, it in tensors(run).items() if name.startswith("weights.")),
        key=lambda pair: len(pair[1]),
    )
    data = bytearray((path := run / LAST / "__1_0.distcp").read_bytes())
    numbers = (whole[at : at + 4] for at in range(len(whole) - 4, 0, -4))
    data[data.index(next(it for it in numbers if data.count(it) == 1))] ^= 1
    path.write_bytes(data)
    return name


def test_one_wrong_bit_is_refused_wherever_weights_are_loaded(run, pictures, tmp_path, capsys):
    name, longer = spoil_a_weight(run), ["resume", run, "trainer.max_epochs=2"]
    last = ["--checkpoint", "last"]
    for command in [
        longer,
        [*longer, "strategy=single", "hardware.devices=1"],
        ["train", *tiny(pictures), f"run.dir={tmp_path}/new", f"model.init_from={run}/{LAST}"],
        ["evaluate", run, *last],
        ["predict", run, pictures / "val", *last, "--out", tmp_path / "out.csv"],
        ["export", run, *last, "--out", tmp_path / "export"],
    ]:
        capsys.readouterr()
        assert expkit(*command) == 2, command
        said = capsys.readouterr().err
        assert f"{run}/{LAST} cannot be loaded: {name}, in __1_0.distcp, has changed" in said
        assert "delete that folder" in said and "Traceback" not in said


def test_without_the_damaged_checkpoint_a_run_goes_on_from_the_one_before(run, pictures, trained):
    shutil.rmtree(run / LAST)
    train(run, *words(pictures), "trainer.max_epochs=1", "trainer.max_steps=6")
    assert losses(run) == losses(trained) and tensors(run) == tensors(trained)


def test_a_changed_header_is_refused(run):
    header = run / LAST / "checkpoint.json"
    header.write_text(header.read_text().replace('"step": 6', '"step": 7'))
    with pytest.raises(InputError, match=r"checkpoint\.json is damaged: it has changed"):
        tensors(run)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_torch_reads_our_checkpoints_and_we_read_its(run):
    ours, about = tensors(run), dcp.FileSystemReader(run / LAST).read_metadata()
    loaded = {
        name: torch.empty(it.size, dtype=it.properties.dtype)
        for name, it in about.state_dict_metadata.items()
    }
    dcp.load(loaded, checkpoint_id=run / LAST, no_dist=True)
    for path in [*(run / LAST).glob("*.distcp"), run / LAST / ".metadata"]:
        path.unlink()
    dcp.save(loaded, checkpoint_id=run / LAST, no_dist=True)
    assert tensors(run) == ours
