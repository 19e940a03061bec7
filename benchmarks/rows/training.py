"""Whole training, without the warm-up steps, validation and checkpoints."""

from functools import partial

from comparison import OURS, STOCK, Comparison, Contender, ours, times
from expkit.config.machine import this_machine
from inputs import picture_set
from processes import call, rate, train
from rows.reading import BILINEAR, CORES, UNCACHED

TUNED, PLAIN = "hand-tuned", "plain loop"
TARGETS = [times(2, STOCK), times(0.97, TUNED)]
BARE = "trainer.limit_val_batches=0", "trainer.enable_checkpointing=false"
_TIMM = {"resnet50": "resnet50", "vit_small": "vit_small_patch16_224"}
# glibc keeps freed memory, as expkit's ranks have it do.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


def _warmup():
    """The steps that expkit leaves out of its steady rate."""
    from expkit.training.tally import WARMUP_STEPS

    return WARMUP_STEPS


def _steady(inputs, steps, *overrides, gpu=False):
    length = f"trainer.max_steps={_warmup() + steps}"
    result = train(*overrides, length, *BARE, inputs.kept_cache, gpu=gpu)
    return result.timing.steady_samples_per_second


def _loop(function, name=TUNED, choices=None, **given):
    env = None if name == STOCK else _KEEP_MEMORY
    measure = partial(call, f"peers.{function}", warmup=_warmup(), env=env, **given)
    return Contender(name, measure, choices=choices or {})


def pictures(model, inputs):
    folder, batch, steps = inputs.files(), inputs.size(32, 2), inputs.size(6, 1)
    job = *picture_set(folder), f"model={model}", f"data.batch_size={batch}", BILINEAR
    given = {"folder": folder, "model": _TIMM[model], "batch": batch}
    contenders = [
        ours(partial(_steady, inputs, steps, *job)),
        _loop("loops.stock", STOCK, steps=inputs.size(3, 1), **given),
        _loop("loops.tuned", choices={"workers": [1, 0]}, steps=steps, **given),
    ]
    yield Comparison(f"{model}, batch {batch}", "pictures/s", contenders, TARGETS)


def distilbert(inputs):
    folder, batch, steps = inputs.given("banking77"), inputs.size(64, 4), inputs.size(12, 1)
    job = "experiment=banking77", f"dataset.path={folder}", f"data.batch_size={batch}"
    given = {"folder": folder, "batch": batch}
    contenders = [
        ours(partial(_steady, inputs, steps, *job)),
        _loop("text.stock", STOCK, steps=inputs.size(2, 1), **given),
        _loop("text.tuned", choices={"groups": [4, 2]}, steps=steps, **given),
        _loop("text.tuned", f"{TUNED}, batches sorted by length", sort=True, steps=steps, **given),
    ]
    yield Comparison(f"DistilBERT on Banking77, batch {batch}", "texts/s", contenders, TARGETS)


def mnist(inputs):
    """The second epoch stands for 14 of the recipe's 15."""
    source, steps = inputs.given("mnist"), inputs.size(400, 3)
    unpack = partial(call, "peers.small.unpack_mnist", source=source, count=inputs.size(None, 1280))
    folder = inputs.made("mnist", lambda it: unpack(folder=it))

    def experiment():
        length = "trainer.max_epochs=2", f"trainer.limit_train_batches={inputs.size(1.0, steps)}"
        job = "experiment=mnist", f"dataset.path={source}", inputs.kept_cache
        first, second = train(*job, *length, *BARE).epochs
        return {"second epoch": rate([second]), "first epoch": rate([first])}

    contenders = [ours(experiment), _loop("small.mnist", PLAIN, folder=folder, steps=steps)]
    yield Comparison(
        "experiment=mnist, second epoch", "pictures/s", contenders, [times(0.9, PLAIN)]
    )


def characters(inputs):
    folder, steps = inputs.given("tinyshakespeare"), inputs.size(200, 3)
    job = "experiment=shakespeare_char", f"dataset.path={folder}"
    loop = partial(_loop, "small.characters", folder=folder, steps=steps)
    contenders = [
        ours(partial(_steady, inputs, steps, *job)),
        loop(PLAIN),
        loop(f"{PLAIN}, with expkit's attention", attention=True),
    ]
    yield Comparison("experiment=shakespeare_char", "windows/s", contenders, [times(0.9, PLAIN)])


def on_gpu(model, inputs):
    """Within one epoch, so that every picture is decoded."""
    title = f"{model} on one GPU"
    if not this_machine().gpus:
        yield Comparison(title, "", [], left_out={OURS: "this machine has no GPU"})
        return
    batch, steps, alone = inputs.size(128, 8), inputs.size(200, 3), "run.probe=model"
    folder = inputs.files(batch * (_warmup() + steps))
    job = *picture_set(folder), f"model={model}", f"data.batch_size={batch}", BILINEAR, UNCACHED
    steady = partial(_steady, inputs, steps, *job, "hardware=gpu", "hardware.devices=1", gpu=True)
    given = {"folder": folder, "model": _TIMM[model], "batch": batch, "device": "cuda"}
    workers = {"workers": [CORES, max(CORES // 2, 1)]}
    contenders = [
        ours(steady),
        ours(partial(steady, alone), alone),
        _loop("loops.stock", STOCK, steps=inputs.size(40, 3), **given),
        _loop("loops.tuned", TUNED, workers, steps=steps, **given),
        _loop("loops.tuned", f"{TUNED}, DALI mixed", workers, dali=True, steps=steps, **given),
    ]
    yield Comparison(title, "pictures/s", contenders, [times(0.95, alone), times(3, STOCK)])
