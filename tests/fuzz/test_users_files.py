"""Users' files are read as a library reads them, and damage gives an error of expkit's."""

import contextlib
import csv
import gzip
import io
import json
import tarfile

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expkit.config.dataset import DatasetConfig
from expkit.data.indexing import index_dataset
from expkit.data.indexing.rows import parse
from expkit.data.indexing.tar import BadTar, members
from expkit.data.text.reading import read_table
from expkit.errors import InputError
from fuzz.damage import fuzzed, spoilt
from samples import local_store, write_files, write_tar

WANTED = [("text_column", "text"), ("label_column", "label")]
DELIMITERS = st.sampled_from(",;\t|")
WORDS = st.text("ab é,;|'\"#.", max_size=8).map("w{}z".format)


def written(rows, delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def table(folder, name, data, wanted=WANTED):
    write_files(folder, {name: data})
    read = read_table(local_store(folder), name, DatasetConfig(), wanted)
    return [tuple(cells[place] for place in read.places) for _, cells in read.rows]


def resealed(header):
    """With a checksum that fits, so that the damage gets past it."""
    header[148:156] = b" " * 8
    header[148:156] = b"%06o\0 " % sum(header)
    return header


@fuzzed
@given(data=st.data(), name=st.sampled_from(["t.csv", "t.tsv", "t.jsonl", "t.csv.gz", "t.parquet"]))
def test_a_damaged_table_is_read_or_named(tmp_path, data, name):
    rows = [("text", "label"), ('a "b", c', "x"), ("d\ne", "y"), ("f", "x")]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), parquet := io.BytesIO())
    whole = {
        "t.csv": written(rows, ",").encode(),
        "t.tsv": written(rows, "\t").encode(),
        "t.jsonl": "\n".join(map(json.dumps, records)).encode(),
        "t.csv.gz": gzip.compress(written(rows, ",").encode(), mtime=0),
        "t.parquet": parquet.getvalue(),
    }[name]
    wanted = data.draw(st.sampled_from([WANTED, [("text_column", 0), ("label_column", 1)]]))
    with contextlib.suppress(InputError):
        table(tmp_path, name, data.draw(spoilt(whole)), wanted)


@fuzzed
@given(
    rows=st.lists(st.tuples(WORDS.map("{}.jpg".format), WORDS), min_size=1, max_size=6),
    delimiter=DELIMITERS,
    header=st.booleans(),
)
def test_a_list_is_read_as_csv_wrote_it_or_refused(rows, delimiter, header):
    text = written([("path", "label")] * header + rows, delimiter)
    with contextlib.suppress(InputError):
        assert [row[1:] for row in parse(io.StringIO(text, newline=None), "list")] == rows


@fuzzed
@given(data=st.data(), delimiter=st.sampled_from(", \t"))
def test_a_damaged_list_gives_only_pictures_that_exist(tmp_path_factory, data, delimiter):
    pictures = {"a/1.jpg": "1", "a/2 2.jpg": "22", "b/3,3.png": "333"}
    whole = written([("path", "label"), *zip(pictures, "xyx", strict=True)], delimiter).encode()
    root = write_files(tmp_path_factory.mktemp("list"), pictures | {"l": data.draw(spoilt(whole))})
    dataset = DatasetConfig(train="l", val=None, val_fraction=0)
    with contextlib.suppress(InputError):
        index = index_dataset(local_store(root), dataset, "files", root / ".cache").splits["train"]
        assert set(index.keys) <= set(pictures)


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@fuzzed
@given(data=st.data())
def test_a_damaged_header_never_gives_other_members_than_tarfile_does(tmp_path, format, data):
    files = {"é" * 60 + ".jpg": "1" * 600, "b.jpg": "2", "c.jpg": "3"}
    tar = bytearray(write_tar(tmp_path / "t.tar", files, format=format).read_bytes())
    at = 512 * data.draw(st.sampled_from([0, 1, 2, 5, 7]))
    block = bytearray(
        data.draw(spoilt(tar[at : at + 160]))[:160].ljust(160) + tar[at + 160 :][:352]
    )
    tar[at : at + 512] = block if at == 512 else resealed(block)
    with contextlib.suppress(BadTar, tarfile.TarError):
        ours = list(members(lambda start, count: bytes(tar[start : start + count]), len(tar)))
        assert all(0 <= member.size <= len(tar) - member.offset for member in ours)
        with tarfile.open(fileobj=io.BytesIO(tar)) as whole:
            theirs = [(it.offset_data, it.size) for it in whole if it.isfile()]
        # tarfile stops in silence at a field that it can't read, even one that we don't need.
        assert [it[1:3] for it in ours if it.link is None][: len(theirs)] == theirs


@fuzzed
@given(data=st.data(), compression=st.sampled_from(["", "", "gz", "bz2", "xz"]))
def test_a_damaged_shard_or_label_is_read_or_named(tmp_path_factory, data, compression):
    root = tmp_path_factory.mktemp("shard")
    label = data.draw(st.sampled_from(["0.cls", "0.json"]))
    files = {"0.jpg": "0", label: data.draw(spoilt(b"12") | spoilt(b'{"label": 1e2}'))}
    path = write_tar(root / "t.tar", files | {"1.jpg": "1", "1.cls": "1"}, compression=compression)
    if data.draw(st.booleans()):
        path.write_bytes(data.draw(spoilt(path.read_bytes()[:4608])))
    dataset = DatasetConfig(train_shards="t.tar", val_shards=None, val_fraction=0)
    with contextlib.suppress(InputError):
        index = index_dataset(local_store(root), dataset, "wds", root / ".cache").splits["train"]
        assert set(index.lengths) == {1} and index.labels.max() < max(len(index.classes), 1)
