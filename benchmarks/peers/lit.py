"""litData, on its own format. It holds the JPEGs' bytes, for torchvision's uint8 decoder."""

import tarfile
from pathlib import Path

import litdata

from peers.clock import input_rate
from peers.pictures import BATCH, cropper, decoded


def _samples(shard):
    parts = {}
    with tarfile.open(shard) as tar:
        for member in tar:
            parts[Path(member.name).suffix] = tar.extractfile(member).read()
            if parts.keys() >= {".jpg", ".cls"}:
                yield parts.pop(".jpg"), int(parts.pop(".cls"))


def convert(shards, folder):
    litdata.optimize(
        _samples, shards, folder, chunk_bytes="64MB", num_workers=1, start_method="fork"
    )


def read(folder, workers, epochs=1):
    crop = cropper()
    data = litdata.StreamingDataset(
        folder, shuffle=True, transform=lambda it: (crop(decoded(it[0])), it[1])
    )
    len(data)  # reads its index, which is outside everyone's clock
    batches = litdata.StreamingDataLoader(
        data,
        batch_size=BATCH,
        num_workers=workers,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return input_rate(batches, epochs)
