"""NVIDIA DALI, decoding only the crop: on the CPU, or with a GPU's "mixed" decoder."""

import torch
from nvidia.dali import fn, pipeline_def, types

from peers.clock import input_rate
from peers.pictures import BATCH, SIZE


@pipeline_def
def _recipe(folder, shards, decoder):
    shuffled = {"random_shuffle": True, "name": "reader"}
    if shards:
        files, labels = fn.readers.webdataset(paths=shards, ext=["jpg", "cls"], **shuffled)
    else:
        files, labels = fn.readers.file(file_root=f"{folder}/train", **shuffled)
    crops = fn.decoders.image_random_crop(
        files,
        device=decoder,
        output_type=types.RGB,
        random_area=[0.08, 1.0],
        random_aspect_ratio=[3 / 4, 4 / 3],
    )
    width = SIZE - 2.0 * SIZE * fn.random.coin_flip()  # a negative one flips in the same pass
    return fn.resize(crops, resize_x=width, resize_y=SIZE, antialias=True), labels


class Batches:
    """Its threads first read when a batch is asked for, so building it gives no head start."""

    def __init__(self, folder, threads, shards=None, device="cpu", batch=BATCH, steps=None):
        decoder, gpu = ("mixed", 0) if device == "cuda" else ("cpu", None)
        self.pipeline = _recipe(
            folder, shards, decoder, batch_size=batch, num_threads=threads, device_id=gpu
        )
        self.pipeline.build()
        self.steps = steps or self.pipeline.epoch_size("reader") // batch

    def __iter__(self):
        for _ in range(self.steps):
            yield [torch.from_dlpack(it.as_tensor()) for it in self.pipeline.run()]


def read(threads, folder=None, shards=None, epochs=1):
    return input_rate(Batches(folder, threads, shards), epochs)
