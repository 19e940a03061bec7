import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn.functional import gelu, linear, normalize

from expkit import InputError
from expkit.models.small import small_cnn
from own_code import SMALL_DINO
from running import at, losses, tensors, tiny, train
from samples import write_files
from using import evaluated, expkit, predicted

STEPS, PER_EPOCH = 9, 3
RECIPE = [
    *("optimizer=sgd", "optimizer.lr=0.1", "task.lr_batch_size=24", "optimizer.weight_decay=0.04"),
    *("schedule.warmup_steps=2", "schedule.min_lr=0.001", "task.clip_each=0.3"),
    *("task.teacher_momentum=0.7", "task.teacher_temperature=0.07", "task.norm_last_layer=false"),
    *("task.temperature_warmup_epochs=3", "trainer.max_epochs=3", "trainer.limit_val_batches=0"),
    *("model.mean=[0]", "model.std=[1]"),
]
TINY_VIT = ["model=vit_small", "model.args={patch_size:4,embed_dim:12,depth:2,num_heads:2}"]


def saved(folder, prefix="weights."):
    return {
        name.removeprefix(prefix): torch.frombuffer(bytearray(data), dtype=torch.float32)
        for name, data in tensors(folder).items()
        if name.startswith(prefix)
    }


def plain_dino(first, batches):
    """The published algorithm, on a dict of weights, one view and one pair at a time."""
    weights, backbone, history = dict(first), small_cnn(0), []

    def logits(who, views):
        own = {k.removeprefix(f"{who}."): w for k, w in weights.items() if k.startswith(f"{who}.")}
        x = torch.func.functional_call(backbone, own, views.permute(0, 3, 1, 2) / 255)
        head = f"{who}_head"
        for i in (0, 2, 4):
            x = linear(x, weights[f"{head}.mlp.{i}.weight"], weights[f"{head}.mlp.{i}.bias"])
            x = gelu(x) if i < 4 else normalize(x)
        v, g = weights[f"{head}.last.direction"], weights[f"{head}.last.gain"]
        return x @ (g * v / v.norm(dim=1, keepdim=True)).T

    student = {k: nn.Parameter(w.clone()) for k, w in first.items() if k.startswith("student")}
    weights |= student
    optimizer = torch.optim.SGD([{"params": [w]} for w in student.values()], momentum=0.9)
    for step, batch in enumerate(batches):
        epoch, falling = step // PER_EPOCH, (1 + math.cos(math.pi * step / STEPS)) / 2
        rate = 0.001 + 0.049 * (1 + math.cos(math.pi * (step - 2) / (STEPS - 2))) / 2
        for group in optimizer.param_groups:
            group["lr"] = 0.05 * (step + 1) / 2 if step < 2 else rate
            group["weight_decay"] = (0.4 - 0.36 * falling) * (group["params"][0].ndim > 1)
        views = [*batch["global_views"].unbind(1), *batch["local_views"].unbind(1)]
        taught = [logits("teacher", view) for view in views[:2]]
        temperature = np.linspace(0.04, 0.07, 3)[epoch]
        terms = [
            nn.functional.cross_entropy(
                logits("student", view) / 0.1, ((it - weights["centre"]) / temperature).softmax(1)
            )
            for i, it in enumerate(taught)
            for j, view in enumerate(views)
            if i != j
        ]
        optimizer.zero_grad()
        (loss := sum(terms) / len(terms)).backward()
        for name, weight in student.items():
            nn.utils.clip_grad_norm_(weight, 0.3)
            if epoch == 0 and ".last." in name:
                weight.grad = None
        optimizer.step()
        kept = 1 - 0.3 * falling
        for name, weight in student.items():
            other = name.replace("student", "teacher")
            weights[other] = kept * weights[other] + (1 - kept) * weight.detach()
        weights["centre"] = 0.9 * weights["centre"] + 0.1 * torch.cat(taught).mean(0)
        history.append(loss.item())
    return history, weights


@pytest.fixture(scope="module")
def expected(tmp_path_factory, pictures):
    root = tmp_path_factory.mktemp("plain")
    recorder = f"trainer.callbacks.it={{_target_:own_code.Recorder,file:{root}/seen.pt}}"
    train(root / "run", *tiny(pictures, batch_size=12), *SMALL_DINO, *RECIPE, recorder)
    return plain_dino(*torch.load(root / "seen.pt"))


@pytest.fixture(scope="module")
def run(tmp_path_factory, pictures):
    folder = tmp_path_factory.mktemp("dino")
    train(folder, *tiny(pictures), *SMALL_DINO, "trainer.max_epochs=2")
    return folder


@pytest.mark.parametrize("spread", ["single 1 1", "ddp 2 1", "fsdp 2 3"])
def test_loss_centre_and_teacher_match_a_plain_calculation(tmp_path, pictures, expected, spread):
    keys = ("strategy", "hardware.devices", "trainer.accumulate_grad_batches")
    how = [f"{key}={value}" for key, value in zip(keys, spread.split(), strict=True)]
    train(tmp_path, *tiny(pictures, batch_size=12), *SMALL_DINO, *RECIPE, *how)
    history, weights = expected
    assert losses(tmp_path) == pytest.approx(history, abs=1e-3)
    ours = saved(tmp_path)
    assert ours.keys() == weights.keys()
    for name, weight in weights.items():
        torch.testing.assert_close(ours[name], weight.detach().flatten(), atol=1e-3, rtol=0)


def test_knn_is_that_of_the_predicted_embeddings(run, pictures, tmp_path):
    def embedded(split):
        rows = predicted(run, tmp_path / f"{split}.csv", pictures / split, "--checkpoint", "last")
        numbers = [[float(row[f"embedding_{i}"]) for i in range(64)] for row in rows]
        labels = ["abc".index(Path(row["key"]).parent.name) for row in rows]
        return normalize(torch.tensor(numbers)), torch.tensor(labels)

    def accuracy(rows, labels, skip):
        near, places = (it[:, skip:] for it in (rows @ bank.T).topk(3 + skip))
        votes = torch.zeros(len(rows), 3).scatter_add(1, known[places], (near / 0.07).exp())
        return (votes.argmax(1) == labels).float().mean().item()

    bank, known = embedded("train")
    on_val = pytest.approx(accuracy(*embedded("val"), 0))
    assert at(run).result().metrics["val/knn_accuracy"] == on_val
    last = ("--checkpoint", "last")
    four = evaluated(run, tmp_path / "val.json", *last, "hardware.devices=4")["metrics"]
    assert four["val/knn_accuracy"] == on_val and four["val/samples"] == 6
    own = evaluated(run, tmp_path / "train.json", *last, "--split", "train")["metrics"]
    assert own["train/knn_accuracy"] == pytest.approx(accuracy(bank, known, 1))


def test_the_backbone_starts_a_classifier_and_another_dino(run, pictures, tmp_path):
    assert expkit("export", run, "--checkpoint", "last", "--out", tmp_path / "export") == 0
    teacher = saved(run, "weights.teacher.")
    exported = safetensors.torch.load_file(tmp_path / "export/model.safetensors")
    start = [f"model.init_from={tmp_path}/export", "optimizer.lr=0", "schedule.min_lr=0"]
    other = shutil.copytree(pictures, tmp_path / "other", ignore=shutil.ignore_patterns("c"))
    train(tmp_path / "probe", *tiny(other), *start, "trainer.max_steps=1")
    train(tmp_path / "dino", *tiny(other), *SMALL_DINO, *start, "trainer.max_steps=1")
    found = [saved(tmp_path / "dino", f"weights.{who}.") for who in ("student", "teacher")]
    for weights in (exported, saved(tmp_path / "probe", "weights.model."), *found):
        assert all(torch.equal(weights[name].flatten(), it) for name, it in teacher.items())


def test_without_labels_it_trains_and_watches_the_effective_rank(tmp_path):
    data = write_files(tmp_path / "data", [f"train/{i}.jpg" for i in range(40)])
    result = train(tmp_path / "run", *tiny(data), *SMALL_DINO, "trainer.max_steps=2")
    assert result.monitor.name == "val/effective_rank" and "val/knn_accuracy" not in result.metrics
    assert 1 <= result.monitor.best <= result.metrics["val/samples"]
    assert 0 < result.metrics["train/teacher_entropy"] < math.log(12)


@pytest.mark.parametrize(
    "model", [[*TINY_VIT, "hardware.precision=bf16"], ["model=timm", "model.name=test_resnet"]]
)
def test_vits_and_resnets_take_both_sizes_of_view(tmp_path, pictures, model):
    more = ["trainer.max_steps=2", "strategy=fsdp", "strategy.args.min_params=100"]
    more += ["task.drop_path=0.1"]
    result = train(tmp_path, *tiny(pictures), *SMALL_DINO, *model, *more)
    assert result.steps == 2 and "val/knn_accuracy" in result.metrics


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*TINY_VIT, "task.views.local_size=7"], "cannot take task.views.local_size=7"),
        (["augment.mixup=1"], "not augment.mixup"),
        (["hardware.precision=bf16-true"], "updates vanish"),
        (["task.views.local_area=[0.5,0.1]"], "task.views.local_area"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, pictures, words, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, *tiny(pictures), *SMALL_DINO, *words)


@pytest.mark.slow
def test_it_compiles_under_ddp_and_learns_the_same(tmp_path, pictures):
    common = [*tiny(pictures), *SMALL_DINO, *TINY_VIT, "strategy=ddp", "trainer.max_steps=3"]
    train(tmp_path / "eager", *common)
    # Making kernels of the graphs takes minutes, so that waits for KERNELS=1 in the environment.
    quick = (
        [] if os.environ.get("KERNELS") else ["trainer.callbacks.it._target_=own_code.NoKernels"]
    )
    train(tmp_path / "compiled", *common, "hardware.compile=true", *quick)
    assert losses(tmp_path / "compiled") == pytest.approx(losses(tmp_path / "eager"), abs=1e-3)
