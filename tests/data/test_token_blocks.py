import os

import pytest

import texts
from expkit import ExpkitError, InputError
from expkit.data.token_blocks import BLOCK, HELD, WrongSum, opened, sealed
from faults import at_step
from running import losses, tensors, train
from using import expkit


def test_any_wrong_bit_and_any_misplaced_block_is_seen():
    tokens = bytes(range(HELD)) * 2
    blocks = sealed(tokens, 7)
    assert opened(memoryview(blocks), 7) == tokens
    flipped = (blocks[:i] + bytes([blocks[i] ^ 1]) + blocks[i + 1 :] for i in range(len(blocks)))
    for wrong in (*flipped, blocks[BLOCK:] + blocks[:BLOCK], bytes(len(blocks))):
        with pytest.raises(WrongSum):
            opened(wrong, 7)


@pytest.mark.parametrize(
    ("setup", "place", "more"),
    [
        (texts.language_model, "cache/tokens/*/*.tokens", ["data.workers=1"]),
        (texts.language_model, ".expkit/tokens/*.tokens", []),
        (texts.text_classification, "cache/tokens/*/*.records", []),
    ],
    ids=["cached", "published", "records"],
)
def test_a_damaged_file_is_named_and_a_resume_makes_it_again(
    tmp_path, monkeypatch, setup, place, more
):
    words = [*setup(tmp_path), f"storage.cache_dir={tmp_path}/cache", "logger=csv", *more]
    words += ["trainer.max_epochs=2", "data.max_bad_samples=9", at_step("terminate", 2)]
    if place.startswith(".expkit"):
        assert expkit("prepare", *words) == 0
    with pytest.raises(ExpkitError, match="Stopped"):
        train(tmp_path / "broken", *words)
    monkeypatch.setenv("FAULTS", "off")
    train(tmp_path / "whole", *words)
    path = max(tmp_path.glob(place), key=lambda path: path.stat().st_size)
    status, data = path.stat(), bytearray(path.read_bytes())
    data[12] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(InputError, match=f"^The token file {path} is damaged"):
        train(tmp_path / "broken", *words)
    path.unlink()
    train(tmp_path / "broken", *words)
    assert losses(tmp_path / "broken") == losses(tmp_path / "whole")
    assert tensors(tmp_path / "broken") == tensors(tmp_path / "whole")
