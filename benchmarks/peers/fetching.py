"""DataLoaders that hide a bucket's latency, over connections that stay open."""

import http.client
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from torch.utils.data import Dataset

from peers.clock import input_rate
from peers.pictures import address, cropper, decoded, loader, v2_set


class Fetched(Dataset):
    """Each worker asks for `threads` of a batch's files at once, and decodes as they come."""

    def __init__(self, folder, url, threads):
        named = v2_set(folder).samples
        self.samples = [(address(url, folder, path), label) for path, label in named]
        self.threads, self.crop, self.local = threads, cropper(), threading.local()

    def __len__(self):
        return len(self.samples)

    @cached_property
    def pool(self):
        return ThreadPoolExecutor(self.threads)

    def fetch(self, at):
        url, label = self.samples[at]
        parts = urllib.parse.urlsplit(url)
        if not hasattr(self.local, "connection"):
            self.local.connection = http.client.HTTPConnection(parts.netloc)
        self.local.connection.request("GET", parts.path)
        return self.local.connection.getresponse().read(), label

    def __getitems__(self, places):
        arrivals = (self.pool.map if self.threads > 1 else map)(self.fetch, places)
        return [(self.crop(decoded(data)), label) for data, label in arrivals]


def fetched(folder, url, workers, threads=1):
    return input_rate(loader(Fetched(folder, url, threads), workers))
