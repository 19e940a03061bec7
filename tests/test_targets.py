import math
from typing import Literal, Optional

import pytest
import torch

from expkit import InputError
from expkit.targets import build, call


def typed(
    rate: float = 1.0,
    depth: Optional[int] = None,  # noqa: UP045, as libraries write it
    sizes: "list[int]" = (),
    mode: Literal["all"] | bool = False,
    loose: int = 0.5,
    other: torch.Tensor | float = 0.0,
):
    return locals()


def untellable(rate: "OnlyForCheckers"):  # noqa: F821
    return rate


@pytest.fixture
def called(monkeypatch):
    monkeypatch.setattr(math, "ours", typed, raising=False)
    return lambda **args: call("math.ours", "task", args=args)


def test_arguments_become_their_annotated_types(called):
    got = called(rate=2, depth=1e3, sizes=[1, 2.0], mode="all")
    assert [type(it) for it in (got["rate"], got["depth"], got["sizes"][1])] == [float, int, int]


def test_annotations_that_say_nothing_certain_refuse_nothing(called, monkeypatch):
    got = called(rate=math.inf, loose=0.25, other="text")
    assert (got["rate"], got["loose"], got["other"]) == (math.inf, 0.25, "text")
    monkeypatch.setattr(math, "ours", untellable)
    assert called(rate="text") == "text"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"depth": 1.5}, "task.args.depth=1.5 has the wrong type; give a whole number or null"),
        ({"sizes": 3}, "give a list"),
        ({"mode": "some"}, "Give all or true or false"),
        ({"dept": 1}, "Did you mean task.args.depth"),
    ],
)
def test_a_wrong_argument_is_named_with_its_remedy(called, args, message):
    with pytest.raises(InputError, match=message):
        called(**args)


def test_hydras_special_keys_mean_what_they_do_there():
    weight = {"_target_": "torch.tensor", "_args_": [[1.0, 2.0]]}
    loss = build({"_target_": "torch.nn.NLLLoss", "weight": weight, "_convert_": "all"}, "loss")
    assert loss.weight.tolist() == [1, 2]
    maker = build({"_target_": "torch.optim.SGD", "_partial_": True, "lr": 0.25}, "optimizer")
    assert maker([torch.zeros(1)]).defaults["lr"] == 0.25
    assert build({"_target_": "builtins.dict", "_recursive_": False, "w": weight}, "k") == {
        "w": weight
    }
