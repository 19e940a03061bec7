"""Independent streams of randomness from one seed.

Stored runs continue on these numbers, so they come from a fixed hash and never from a library.
"""

import hashlib

import numpy as np


def derive(seed: int, stream: str, *place: int) -> int:
    """A 64-bit seed for one place, such as an epoch or a step, in one stream."""
    digest = hashlib.blake2b(f"{seed} {stream} {[int(i) for i in place]}".encode(), digest_size=8)
    return int.from_bytes(digest.digest(), "little")


def scramble(numbers: np.ndarray, key: int) -> np.ndarray:
    """A random-looking uint64 for each number, never the same for two (SplitMix64's mixer)."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def permutation(count: int, key: int) -> np.ndarray:
    return np.argsort(scramble(np.arange(count), key))
