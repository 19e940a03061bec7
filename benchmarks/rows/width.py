"""The wall time of every command and task, once each, on inputs from tiny to huge.

Training is a few steps, so the figures show what surrounds it. The first command finds no index.
"""

import shutil
import sys
from functools import partial

import generated
from comparison import BEST, Comparison, ours, times
from inputs import picture_set
from processes import EXPKIT, ROOT, rate, scratch, wall_seconds
from rows.reading import UNIT, probe, torchvision_v2

_FROM_PYTHON = "import sys, expkit; expkit.train(sys.argv[2:], config_dir=sys.argv[1] or None)"
_SMALL = "model=small_cnn", "dataset.image_size=28"


def _life(inputs, title, job, predict=None, shards=None, example=None, steps=20, learns=True):
    """Takes one job through every command that applies to it."""
    steps = inputs.size(steps, 1)
    with scratch() as place:
        if example:
            shutil.copytree(example, place, dirs_exist_ok=True)
        config_dir = "conf" if example else ""
        job = [*job, f"storage.cache_dir={place}/cache"]
        job += [f"trainer.max_steps={steps}"] if learns else []
        cli = ["--config-dir", config_dir, *job] if config_dir else job
        commands = {
            "prepare": learns and ["prepare", *cli],
            "train": ["train", *cli, "run.dir=run"],
            "resume": learns and ["resume", "run", f"trainer.max_steps={2 * steps}"],
            "reproduce": ["reproduce", "run"],
            "evaluate": learns and ["evaluate", "run"],
            "predict": predict and ["predict", "run", predict],
            "export": learns and ["export", "run"],
            "report": ["report", "run"],
            "status": ["status", "run"],
            "logs": ["logs", "run"],
            "doctor": learns and ["doctor", *cli],
            "shard": shards and ["shard", *cli],
            "train from shards": shards and ["train", *cli, "data=wds_local", "run.dir=sharded"],
        }
        lines = {name: [EXPKIT, *words] for name, words in commands.items() if words}
        lines["expkit.train"] = [sys.executable, "-c", _FROM_PYTHON, config_dir, *job]
        timed = [ours(partial(wall_seconds, *words, cwd=place), it) for it, words in lines.items()]
        try:
            yield Comparison(title, "s", timed, single_shot=True)
        finally:
            # The next invocation must find the data set without an index or shards again.
            paths = (it.partition("=")[2] for it in job if it.startswith("dataset.path="))
            for left in filter(None, [shards, *(f"{path}/.expkit" for path in paths)]):
                shutil.rmtree(left, ignore_errors=True)


def _pictures(inputs, title, folder, size, steps=20, beside_v2=True):
    sized = f"dataset.image_size={size}"
    if beside_v2:
        contenders = [
            ours(lambda: rate(probe(folder, 2, sized).epochs[:1])),
            torchvision_v2(folder, size=size),
        ]
        yield Comparison(f"{title}, input alone", UNIT, contenders, [times(1, BEST)], True)
    job = [*picture_set(folder), "model=small_cnn", sized]
    yield from _life(inputs, title, job, folder / "val", folder / "shards", steps=steps)


def pngs(inputs):
    return _pictures(inputs, "28-pixel PNGs", generated.pngs(inputs, inputs.size(50_000, 200)), 28)


def jpegs(inputs):
    return _pictures(inputs, "ImageNet-sized JPEGs", generated.jpegs(inputs), 224)


def photographs(inputs):
    return _pictures(inputs, "12-megapixel photographs", generated.photographs(inputs), 224, 2)


def million(inputs):
    folder = generated.pngs(inputs, inputs.size(1_000_000, 300))
    return _pictures(inputs, "a million files", folder, 28, beside_v2=False)


def shards(inputs):
    folder = generated.many_shards(inputs)
    job = [*picture_set(folder), *_SMALL, "data=wds_local"]
    return _life(inputs, "a thousand shards", job, folder / "shards/val-000000.tar")


def dino(inputs):
    folder = inputs.files(inputs.size(480, 16))
    job = [*picture_set(folder), "task=dino", "model=small_cnn", "data.batch_size=16"]
    return _life(inputs, "task=dino", job, folder / "val", steps=5)


def long_texts(inputs):
    folder = generated.long_texts(inputs)
    job = ["task=text_classification", f"dataset.path={folder}", "data.batch_size=4"]
    job += ["dataset.train=train.csv", "dataset.val=val.csv"]
    job += [f"dataset.max_length={inputs.size(512, 16)}"]
    return _life(inputs, "task=text_classification, long texts", job, folder / "val.csv", steps=2)


def corpus(inputs):
    job = ["task=language_model", f"dataset.path={generated.long_texts(inputs)}"]
    job += ["dataset.train=corpus.txt", "dataset.val=val.txt", "dataset.tokenizer=characters"]
    return _life(inputs, "task=language_model, a 50 MB corpus", job, "ROMEO:")


def supervised(inputs):
    folder, example = generated.census(inputs), ROOT / "examples/wide_and_deep"
    job = ["experiment=wide_and_deep", "data=files_local", f"dataset.path={folder}"]
    return _life(inputs, "task=supervised", job, folder / "val.csv", example=example)


def lightning(inputs):
    example = ROOT / "examples/lightning_project"
    return _life(inputs, "task=lightning", ["experiment=spirals"], example=example)


def command(inputs):
    return _life(inputs, "task=command", ["task=command", "task.run=pwd"], learns=False)


def report(inputs):
    folder = generated.sweep(inputs)
    with scratch() as place:
        timed = [
            ours(partial(wall_seconds, EXPKIT, "report", folder, "--out", place), "report"),
            ours(partial(wall_seconds, EXPKIT, "status", folder), "status"),
        ]
        yield Comparison("a sweep of 200 jobs", "s", timed, single_shot=True)


ROWS = [pngs, jpegs, photographs, million, shards, dino, long_texts, corpus]
ROWS += [supervised, lightning, command, report]
