"""What starting, commands, a bucket, checkpoints and the index cost."""

import json
import sys
import time
from functools import partial

from comparison import OURS, Comparison, Contender, Target, ours, under
from inputs import enlarge, picture_set
from processes import EXPKIT, call, execute, scratch, train, wall_seconds
from rows.training import BARE

_IMPORTS = "import torch, lightning"


def start(inputs):
    """From starting the process to the end of its first step, or of its imports."""

    def first_step(model):
        job = f"model={model}", "data.batch_size=4", "trainer.max_steps=1", inputs.kept_cache
        began = time.time()
        result = train(*picture_set(folder), *job)
        asked = result.started + result.timing.startup_seconds - began
        step = result.timing.first_step_seconds
        return {"all": asked + step, "s of it in the step": step}

    def imports():
        began = time.time()
        return float(execute(sys.executable, "-c", f"{_IMPORTS}, time; print(time.time())")) - began

    folder = inputs.flowers()
    contenders = [
        ours(partial(first_step, "small_cnn")),
        ours(partial(first_step, "resnet18"), "expkit, with timm's ResNet-18"),
        Contender(_IMPORTS, imports),
    ]
    target = Target("at most 1 s more than the imports", lambda it: it[OURS] <= it[_IMPORTS] + 1)
    yield Comparison("start to the end of the first step", "s", contenders, [target])


def commands(inputs):
    with scratch() as place:
        job = "model=small_cnn", "trainer.max_steps=2", inputs.kept_cache
        execute(EXPKIT, "train", *job, f"run.dir={place}/run")
        timed = partial(wall_seconds, EXPKIT, cwd=place)
        contenders = [
            ours(partial(timed, "--help"), "--help"),
            ours(partial(timed, "status", "run"), "status"),
            ours(partial(timed, "train", "trainer.max_epocs=1", status=2), "a config error"),
        ]
        targets = [under(1, it.name, "s") for it in contenders]
        yield Comparison("quick commands", "s", contenders, targets)


def bucket_training(inputs):
    """With no prepared index. Its scan, which may cache shards, comes before the epoch."""
    count = inputs.size(480, 8)

    def shard(folder):
        enlarge(inputs.flowers(), folder, count)
        execute(EXPKIT, "shard", *picture_set(folder), inputs.kept_cache, "--max-samples=120")

    folder = inputs.made(f"{inputs.marked().name}-{count}", shard)
    with inputs.bucket() as bucket:

        def epoch(option, pattern):
            bucket.reset()
            where = f"data={option}", f"storage.local_dir={inputs.work}", *bucket.overrides()
            job = "model=resnet18", "trainer.max_epochs=1", f"data.batch_size={min(count, 48)}"
            result = train(*picture_set(folder.name), *where, *job, *BARE)
            size = sum(path.stat().st_size for path in folder.glob(pattern))
            return {
                "epoch": result.epochs[0].seconds,
                "s before it": result.timing.startup_seconds,
                "fetched, over the data's size": bucket.bytes / size,
            }

        for layout, pattern in (("files", "train/*/*"), ("wds", "shards/*.tar")):
            contenders = [
                ours(partial(epoch, f"{layout}_gcs", pattern)),
                Contender("expkit, local", partial(epoch, f"{layout}_local", pattern)),
            ]
            title = f"ResNet-18's first epoch from the bucket, {layout}"
            near = Target("at most 1.05x local", lambda it: it[OURS] <= 1.05 * it["expkit, local"])
            yield Comparison(title, "s", contenders, [near])


def checkpoints(inputs):
    """Two whole runs differ by less than their noise, so this adds up the costs within one."""

    def cost():
        with scratch() as place:
            timer = f"trainer.callbacks.timer={{_target_:checkpointing.WritingTime,file:{place}/s}}"
            job = inputs.size(
                ["trainer.max_epochs=3"], ["trainer.max_steps=1", "data.batch_size=2", BARE[0]]
            )
            result = train(*picture_set(inputs.flowers()), "model=resnet50", *job, timer)
            writing = json.loads((place / "s").read_text())
        training, paused = sum(it.seconds for it in result.epochs), result.timing.checkpoint_seconds
        return {
            "share": 100 * (paused + writing) / training,
            "s paused": paused,
            "s of the writer's CPU, counted as a pause too": writing,
            "s between saves": training / len(result.epochs),
        }

    yield Comparison(
        "ResNet-50's time in checkpoints, at most", "%", [ours(cost)], single_shot=True
    )


def index(inputs):
    measure = partial(
        call, "index_scale.measure", python=sys.executable, workers=inputs.size(16, 2)
    )
    counts = inputs.size([1_281_167, 12_811_670], [25_000])
    contenders = [ours(partial(measure, samples=it), f"{it:,} samples") for it in counts]
    yield Comparison("building an index, listing apart", "s", contenders, single_shot=True)
