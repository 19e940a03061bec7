import multiprocessing
import os

import numpy as np
import torch

from expkit.data.trays import Slip, Trays, receive

SIZE = 100_000


def filled(value, size=SIZE):
    return np.full(size, value, np.uint8)


def test_arrays_of_any_size_cross_between_processes_unchanged():
    trays, (near, far) = Trays(), multiprocessing.Pipe()

    def arrays():
        rng = np.random.default_rng(0)
        return [rng.integers(9999, size=(rng.integers(1, 40_000), 3)) for _ in range(60)]

    def produce():
        for array in arrays():
            far.send(trays.send(array[:5], array[5:]))

    (sender := multiprocessing.get_context("fork").Process(target=produce)).start()
    for expected in arrays():
        np.testing.assert_array_equal(receive(near.recv()), expected, strict=True)
    sender.join()


def test_a_tray_is_used_again_only_when_nothing_looks_at_it():
    trays = Trays()
    first = trays.send(filled(1))
    corner = torch.as_tensor(receive(first)[10:].reshape(-1, 10))[0, :3]
    assert trays.send(filled(2)).start != first.start
    assert corner.tolist() == [1, 1, 1]
    del corner
    assert trays.send(filled(3)).start == first.start


def test_a_forked_child_cannot_give_away_its_parents_tray():
    trays = Trays()
    held = receive(trays.send(filled(1)))
    if (child := os.fork()) == 0:
        del held
        os._exit(0)
    os.waitpid(child, 0)
    trays.send(filled(2))
    assert (held == 1).all()


def test_memory_stays_flat_however_sizes_vary():
    trays, rng, starts = Trays(), np.random.default_rng(0), set()
    for size in rng.integers(SIZE, 20 * SIZE, 300):
        slip = trays.send(filled(0, size))
        assert isinstance(slip, Slip)
        starts.add(slip.start)
        receive(slip)
    assert len(starts) <= 3
