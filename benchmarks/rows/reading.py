"""Input alone: shuffled batches of 48 random crops at 224 pixels, with a flip, from warm files."""

import time
from collections import Counter
from functools import partial

from comparison import BEST, OURS, STOCK, Comparison, Contender, ours, times
from expkit.resources import usable_cores
from inputs import SHARDS, picture_set
from processes import call, rate, train

CORES = usable_cores()
WORKERS, COPIES = [CORES, 2 * CORES], ["plain", "marked"]
UNIT = "pictures/s"
BILINEAR = "augment.interpolation=bilinear"  # as the peers resize; timm's models ask for bicubic
UNCACHED = "data.decoded_cache_gb=0"


def probe(path, epochs, *more):
    chosen = "run.probe=input", "data.batch_size=48", f"trainer.max_epochs={epochs}"
    return train(*picture_set(path), *chosen, BILINEAR, *more)


def torchvision_v2(folder, **more):
    measure = partial(call, "peers.pictures.torchvision_v2", folder=folder, **more)
    return Contender("torchvision v2", measure, choices={"workers": WORKERS})


def _on_files(folder, epochs):
    given = {"folder": folder, "epochs": epochs}
    return [
        Contender(STOCK, partial(call, "peers.pictures.stock", **given)),
        torchvision_v2(**given),
        Contender("DALI", partial(call, "peers.dali.read", **given), choices={"threads": WORKERS}),
    ]


def first_epoch(inputs):
    """Of two, so that expkit pays for filling its decoded cache. A run of one keeps none."""

    def first_of(epochs):
        result = probe(folder, epochs)  # the cache gets its pages before the epoch's clock starts
        return {"first": rate(result.epochs[:1]), "s before it": result.timing.startup_seconds}

    folder = inputs.files()
    contenders = [
        ours(partial(first_of, 2)),
        ours(partial(first_of, 1), "expkit, in a run of one epoch"),
        *_on_files(folder, 1),
    ]
    yield Comparison(
        "first epoch, local JPEGs", UNIT, contenders, [times(1.7, STOCK), times(1, BEST)]
    )


def shards(inputs):
    def webdataset(copy, workers):
        return call("peers.wds.read", shards=inputs.shards(copy), workers=workers)

    def litdata(copy, workers):
        return call("peers.lit.read", folder=inputs.litdata(copy), workers=workers)

    def dali(copy, threads):
        return call("peers.dali.read", shards=inputs.shards(copy), threads=threads)

    folder, choices = inputs.marked(), {"copy": COPIES, "workers": WORKERS}
    contenders = [
        ours(lambda: rate(probe(folder, 1, "data=wds_local", UNCACHED).epochs)),
        Contender("webdataset", webdataset, choices=choices),
        Contender("litData", litdata, choices=choices),
        Contender("DALI", dali, choices={"copy": COPIES, "threads": WORKERS}),
        torchvision_v2(inputs.files()),
    ]
    title = "local shards, no decoded cache"
    yield Comparison(title, UNIT, contenders, [times(1.6, BEST), times(2, BEST)])


def later_epochs(inputs):
    """expkit reads on across an epoch's end. Without the last epoch, that evens out."""
    folder = inputs.files()
    by_hand = partial(call, "peers.pictures.in_memory", folder=folder, epochs=2, workers=CORES)
    contenders = [
        ours(lambda: rate(probe(folder, 6).epochs[1:-1])),
        *_on_files(folder, 2),
        Contender("for reference: v2, decoded beforehand", by_hand, peer=False),
    ]
    yield Comparison("later epochs, data that fits memory", UNIT, contenders, [times(5, BEST)])


class _Stamped(Counter):
    """The bytes that a bucket sent, with a log of when. A stored index is left out of the log."""

    def __init__(self):
        super().__init__()
        self.log = []

    def __setitem__(self, name, total):
        if "/.expkit/" not in name:
            self.log.append((time.time(), total - self[name]))
        super().__setitem__(name, total)


def _from_bucket(bucket, folder, layout):
    """Also says whether expkit had a head start."""
    bucket.sent = sent = _Stamped()
    result = probe(folder.name, 1, f"data={layout}_gcs", UNCACHED, *bucket.overrides())
    bucket.reset()
    began = result.started + result.timing.startup_seconds
    early = sum(size for moment, size in sent.log if moment < began)
    return {"rate": rate(result.epochs), "MB fetched before the clock": early / 1e6}


def bucket_files(inputs):
    folder = inputs.files()
    with inputs.bucket() as bucket:
        given = {"folder": folder, "url": f"{bucket.endpoint}/{bucket.name}/{folder.name}"}
        fetched = partial(call, "peers.fetching.fetched", **given)
        threaded = {"workers": [2 * CORES, CORES, 4 * CORES], "threads": [48, 16]}
        contenders = [
            ours(partial(_from_bucket, bucket, folder, "files")),
            Contender(STOCK, partial(call, "peers.pictures.stock", samples=192, **given)),
            Contender("v2, many workers", fetched, choices={"workers": inputs.size([30, 60], [4])}),
            Contender("v2, workers with threads", fetched, choices=threaded),
        ]
        reason = "its GCS reader takes no endpoint, so it would go to Google and not the emulator"
        yield Comparison(
            "single files in a 30 ms bucket, no decoded cache",
            UNIT,
            contenders,
            [times(2, BEST)],
            left_out={"litData's StreamingRawDataset": reason},
        )


def bucket_shards(inputs):
    folder = inputs.marked()
    with inputs.bucket() as bucket:

        def webdataset(copy, workers):
            names = (it.relative_to(inputs.work) for it in inputs.shards(copy))
            urls = [f"{bucket.endpoint}/{bucket.name}/{name}" for name in names]
            return call("peers.wds.read", shards=urls, workers=workers)

        choices = {"workers": [min(CORES * it, SHARDS) for it in (2, 1, 4)], "copy": COPIES}
        contenders = [
            ours(partial(_from_bucket, bucket, folder, "wds")),
            Contender("webdataset", webdataset, choices=choices),
        ]
        title = "shards in a 30 ms bucket, no decoded cache"
        yield Comparison(title, UNIT, contenders, [times(1.5, "webdataset")])


def dino_views(inputs):
    given = {"folder": inputs.flowers(), "count": inputs.size(128, 16)}
    views = partial(call, "peers.dino_views.pictures_per_second", **given)
    contenders = [
        Contender(name, partial(views, library=name), peer=name != OURS)
        for name in (OURS, "Pillow", "torchvision v2")
    ]
    targets = [times(4, "Pillow"), times(2, "torchvision v2")]
    yield Comparison("DINO's 2 + 8 views, on one core", UNIT, contenders, targets)
