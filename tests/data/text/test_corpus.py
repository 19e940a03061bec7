import gzip
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from expkit.config.dataset import DatasetConfig
from expkit.config.schema import Config
from expkit.config.storage import StorageConfig
from expkit.data.index import Index
from expkit.data.order import TrainOrder, micro_batch_slots, shuffled_at
from expkit.data.text import corpus, token_files
from expkit.data.text.vocabulary import END, Vocabulary
from expkit.data.token_blocks import BLOCK, HELD
from expkit.data.windows import Windows
from expkit.errors import InputError
from expkit.storage.objects import Entry, Listing
from expkit.storage.store import Store
from running import EXPKIT, started, wait_until
from texts import GPT2, hf_folder, prose


def index(folder, cache="cache", publish=False, **keys):
    storage = StorageConfig(cache_dir=str(folder / cache))
    dataset = DatasetConfig(**{"max_length": 8, "val_fraction": 0.0} | keys)
    store = Store.at(str(folder), storage)
    config = Config(dataset=dataset, storage=storage)
    return corpus.splits(store, config, ["train", "val"], publish).splits, store


def windows_of(split, store):
    kind = f"<u{split.windows.width}"
    windows = (split.windows.tokens_of(i, store.read(*split.span(i))) for i in range(len(split)))
    return [np.frombuffer(window, kind).tolist() for window in windows]


def text_of(split, store):
    tokens = [token for window in windows_of(split, store) for token in window[:-1]]
    return Vocabulary(split.assets).tokenizer.decode(tokens, skip_special_tokens=False)


def test_windows_tile_the_text_and_its_end_is_held_out(tmp_path):
    text = ("né\n" + prose(100))[:319]
    (tmp_path / "train.txt").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    splits, store = index(tmp_path, val_fraction=0.25)
    assert text_of(splits["train"], store) == text[:232]
    assert text_of(splits["val"], store) == text[240:312]
    first, second = windows_of(splits["train"], store)[:2]
    assert first[-1] == second[0]
    assert splits["val"].keys[1] == "train.txt@248"


def test_gzipped_json_lines_are_documents(tmp_path):
    for number, texts in enumerate([["one two", "three"], ["four", "five and more"]]):
        lines = "".join(json.dumps({"text": text, "url": "x"}) + "\n" for text in texts)
        (tmp_path / f"c4-train.{number}.json.gz").write_bytes(gzip.compress(lines.encode()))
    splits, store = index(tmp_path, train="c4-train.*.json.gz")
    assert text_of(splits["train"], store) == END.join(
        ["one two", "three", "four", "five and more"]
    )


def test_pieces_give_the_tokens_of_the_whole_text(tmp_path):
    (tmp_path / "train.txt").write_text(text := prose(10_000))
    splits, store = index(tmp_path, tokenizer=str(hf_folder(tmp_path / "m", GPT2)), max_length=100)
    tokenizer = Vocabulary(splits["train"].assets).tokenizer
    found = [token for window in windows_of(splits["train"], store) for token in window[:-1]]
    assert found == tokenizer.encode(text, add_special_tokens=False).ids


@pytest.mark.parametrize(("characters", "width"), [(254, 1), (255, 2), (66_000, 4)])
def test_a_token_is_as_wide_as_the_vocabulary_needs(tmp_path, characters, width):
    text = "".join(map(chr, range(0x20000, 0x20000 + characters)))
    (tmp_path / "train.txt").write_text(text)
    splits, store = index(tmp_path, max_length=characters)
    assert splits["train"].windows.width == width
    assert text_of(splits["train"], store) == text


def test_another_host_uses_what_prepare_published(tmp_path, monkeypatch):
    (tmp_path / "train.txt").write_text(prose(100))
    own, store = index(tmp_path)
    index(tmp_path, "first", publish=True)
    monkeypatch.delattr(corpus, "tokenise")
    other, _ = index(tmp_path, "second")
    assert other["train"].same_samples(own["train"])
    assert not other["train"].local
    assert windows_of(other["train"], store) == windows_of(own["train"], store)


def test_an_interrupted_file_goes_on_where_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(token_files, "usable_cores", lambda: 1)
    (tmp_path / "train.txt").write_text(prose(120_000))
    real, sizes = token_files._tokens, []

    def counted(batch, vocabulary):
        sizes.append(len(batch))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return real(batch, vocabulary)

    whole, _ = index(tmp_path, "whole")
    monkeypatch.setattr(token_files, "_tokens", counted)
    with pytest.raises(KeyboardInterrupt):
        index(tmp_path)
    (part,) = (tmp_path / "cache" / "tokens").glob("*/*.tokens")
    part.write_bytes(part.read_bytes() + b"half a batch")
    continued, _ = index(tmp_path)
    assert len(sizes) == 5  # four batches, and the one that was interrupted
    assert part.read_bytes() == open(whole["train"].objects.names[0], "rb").read()  # noqa: SIM115
    assert continued["train"].same_samples(whole["train"])


def test_too_little_text_and_shared_files_are_refused(tmp_path):
    (tmp_path / "a.txt").write_text("short")
    (tmp_path / "b.txt").write_text(prose(20))
    with pytest.raises(InputError, match="too few for one window"):
        index(tmp_path, train="a.txt")
    with pytest.raises(InputError, match=r"b\.txt is in both"):
        index(tmp_path, train="*.txt", val="b.txt")


@pytest.mark.parametrize("count", [1, 2, 17, 256, 257, 5000])
def test_each_window_comes_once_in_a_shuffle(count):
    ids = shuffled_at(np.arange(count), count, key=count)
    assert sorted(ids) == list(range(count))
    if count > 1000:
        assert abs(np.corrcoef(ids, np.arange(count))[0, 1]) < 0.05
        assert abs(np.corrcoef(ids[1:], ids[:-1])[0, 1]) < 0.05


def test_the_order_of_windows_never_changes():
    assert shuffled_at(np.arange(4), 1000, key=1).tolist() == [981, 176, 20, 230]


def test_billions_of_windows_take_no_memory_and_any_rank_sees_its_slots(tmp_path):
    files = Listing.of(Entry(f"{i}.tokens", 3 << 32, 0) for i in range(100))
    windows = Windows(64, 2, list(files.names), [0] * 100, [0] * 100, [1 << 32] * 100)
    tracemalloc.start()
    replace(Index.of_windows(files, windows), objects=files).save(tmp_path / "index")
    order = TrainOrder(opened := Index.open(tmp_path / "index"), 0, 8)

    def ids(rank, world):
        shares, steps = micro_batch_slots(8, rank, world, 1), len(opened) // 8
        return [it.ids for it in order.tickets(range(steps - 1, steps + 1), steps, shares)]

    assert np.array_equal(ids(0, 1), np.hstack([ids(0, 2), ids(1, 2)]))
    assert len(set(opened.keys.take(ids(0, 1)[0]))) == 8
    assert opened.span(len(opened) - 1).stop <= ((2 << 32) // HELD + 2) * BLOCK
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(opened) > 6e9
    assert peak < 2e6


def preparing(folder, megabytes):
    folder.mkdir()
    (folder / "train.txt").write_text((prose(250_000)[:999_999] + "\n") * megabytes)
    tokenizer = hf_folder(folder / "m", GPT2)
    where = [f"dataset.path={folder}", f"storage.cache_dir={folder / 'cache'}"]
    return ["prepare", "task=language_model", *where, f"dataset.tokenizer={tokenizer}"]


@pytest.mark.slow
def test_ten_times_the_text_takes_no_more_memory(tmp_path):
    # Through a small process, since a child's peak starts at its parent's size.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def peak(megabytes):
        words = preparing(tmp_path / str(megabytes), megabytes)
        cores = sorted(os.sched_getaffinity(0))[:2]  # a batch grows with them
        said = subprocess.check_output(
            [sys.executable, "-c", measure, EXPKIT, *words],
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        return int(said.split()[-1])

    assert peak(20) < 1.1 * peak(2)


@pytest.mark.slow
def test_a_killed_prepare_continues(tmp_path):
    words, folder = preparing(tmp_path / "set", 12), tmp_path / "set"
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}

    def finished():
        with started(*words) as process:
            said = process.communicate()[0]
        assert process.returncode == 0, said
        (tokens,) = (folder / ".expkit" / "tokens").glob("*.tokens")
        return said, tokens.read_bytes()

    with started(*words, **one_core):
        wait_until(lambda: list(folder.glob("cache/tokens/*/*.json")))
    assert not (folder / ".expkit").exists()
    said, continued = finished()
    assert "Continuing train.txt after" in said
    shutil.rmtree(folder / ".expkit")
    assert finished()[1] == continued
