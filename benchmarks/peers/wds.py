"""The webdataset library, with torchvision's uint8 decoder, batching in the workers."""

import webdataset
from torch.utils.data import DataLoader, default_collate

from peers.clock import input_rate
from peers.pictures import BATCH, cropper, decoded


def read(shards, workers, epochs=1):
    crop = cropper()
    data = (
        webdataset.WebDataset(shards, shardshuffle=len(shards))
        .shuffle(1000)
        .map(lambda sample: (crop(decoded(sample["jpg"])), int(sample["cls"])))
        .batched(BATCH, collation_fn=default_collate)  # stacks straight into shared memory
    )
    batches = DataLoader(data, batch_size=None, num_workers=workers, persistent_workers=True)
    return input_rate(batches, epochs)
