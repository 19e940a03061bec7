import numpy as np
import pytest

from expkit import InputError
from expkit.config.composing import Composer
from expkit.storage.store import Store
from expkit_launchers import own_indexer
from running import EXACT, train

CODE = """
import os, random, sys, types
import numpy as np, torch

class Rows:
    def __init__(self, path):
        self.path, self.numbers = path, np.load(path + "/numbers.npy")
        self.own = np.random.default_rng()
        self.order = self.own.permutation(len(self.numbers))
        sys.modules["library"] = types.SimpleNamespace(__version__=os.environ.get("LIBRARY", "1"))
        with open(path + "/built", "a") as file:
            file.write(".")

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, i):
        x = torch.tensor(self.numbers[i]).float()
        y = int(x[0] > 0)
        return {}
"""
NUMBERS = np.random.default_rng(0).normal(size=(60, 4))
ROWS = ["dataset=custom", "task=supervised", "task.dataset._target_=probed.Rows", *EXACT]
ROWS += ["model._target_=torch.nn.Linear", "model.args={in_features:4,out_features:2}"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def write(sample="x, y", numbers=NUMBERS, folder="set"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / "probed.py").write_text(CODE.format(sample))
        np.save(tmp_path / folder / "numbers.npy", numbers)
        config = Composer().config([*ROWS, f"dataset.path={folder}"])
        return Store.at(str(tmp_path / folder), config.storage), config

    return write


def indexed(store, config):
    return own_indexer.splits(store, config, ["train", "val"], publish=False).splits


def test_other_contents_of_the_same_length_cannot_resume(write, tmp_path):
    words = [*ROWS, "dataset.path=set", "data.batch_size=6"]
    write()
    train("run", *words, "trainer.max_epochs=1")
    assert (tmp_path / "set/built").read_text() == ".."  # for the survey and for the rank
    write(numbers=NUMBERS[::-1])
    with pytest.raises(InputError, match=r"changed .* probed\.Rows differs in 24 of the 24"):
        train("run", *words, "trainer.max_epochs=2")
    write()
    assert len(train("run", *words, "trainer.max_epochs=2").epochs) == 2


@pytest.mark.parametrize(
    ("before", "after", "library"),
    [
        ("x + torch.randn(4), y", "2 * x + torch.randn(4), y", "1"),
        ("x + self.own.random(), y", "x + self.own.random(), 1 - y", "1"),
        ("{'x': x, 'y': y}", "{'x': x, 'y': 1 - y}", "2"),
    ],
    ids=["under seeded noise", "beside an unseeded field", "labels with another library"],
)
def test_a_change_is_seen(write, monkeypatch, before, after, library):
    kept = indexed(*write(before))
    monkeypatch.setenv("LIBRARY", library)
    with pytest.raises(InputError, match="data has changed"):
        own_indexer.again(*write(after), kept)


@pytest.mark.parametrize(
    ("before", "after", "library"),
    [
        ("x + self.own.random(), y", None, "1"),
        ("self.numbers[self.order[i]], int(self.order[i])", None, "1"),
        ("x, os.getpid(), f'{self.path}/{i}.png'", None, "1"),
        ("x, y", "x * (1 + 1e-6), y", "1"),
        ("x, y", "x, y + (i < 5)", "1"),
        ("x, random.randrange(4)", "-x, [random.random(), random.randrange(4)][1]", "2"),
    ],
    ids=["own generator", "own order", "process and path", "rounding", "rare", "another library"],
)
def test_what_is_only_unrepeatable_resumes(write, monkeypatch, before, after, library):
    kept = indexed(*write(before))
    monkeypatch.setenv("LIBRARY", library)
    fresh = own_indexer.again(*write(after or before, folder="moved"), kept)
    assert fresh["train"].same_samples(kept["train"])


def test_the_order_of_a_set_neither_refuses_a_resume_nor_hides_a_change(write):
    sample = "x, list({f'class {n}' for n in range(9)}).index(f'class {i % 9}')"
    store, config = write(sample)
    kept = indexed(store, config)
    config.hardware.env = {"EXPKIT_SURVEY": "again"}  # another interpreter, as a resume has
    own_indexer.again(store, config, kept)
    write(sample, -NUMBERS)
    with pytest.raises(InputError, match="data has changed"):
        own_indexer.again(store, config, kept)
