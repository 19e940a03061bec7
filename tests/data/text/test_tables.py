import gzip
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from buckets import served_bucket
from expkit.config.dataset import DatasetConfig
from expkit.config.model import ModelConfig
from expkit.config.schema import Config
from expkit.config.storage import StorageConfig
from expkit.config.text import HF
from expkit.data.text import tables
from expkit.data.text.reading import read_table
from expkit.data.text.records import RecordView
from expkit.errors import InputError
from expkit.storage.store import Store
from texts import hf_folder, labelled_rows, write_csv

ROWS = [
    ("my cat is here", "animal"),
    ("NA", "colour"),
    ('"red is, so; very', "colour"),
    ("the fig", "fruit"),
    ('a dog is 5"', "animal"),
    ("café pear", "fruit"),
]
BROKEN = [*ROWS, ("the owl\nwas here", "animal")]


def read(path, text="text", label="label", **keys):
    store = Store.at(str(path.parent), StorageConfig())
    wanted = [("text_column", text), ("label_column", label)]
    table = read_table(store, path.name, DatasetConfig(**keys), wanted)
    return [tuple(cells[i] for i in table.places) for _, cells in table.rows]


def written(path, text):
    path.write_bytes(text.encode())
    return path


def index(folder, url=None, storage=None, **keys):
    model = ModelConfig(str(hf_folder(folder / ".model")), HF)
    storage = StorageConfig(cache_dir=str(folder / ".cache"), **storage or {})
    config = Config(
        model=model, dataset=DatasetConfig(**{"max_length": 24} | keys), storage=storage
    )
    store = Store.at(url or str(folder), storage)
    return tables.splits(store, config, ["train", "val"], False), store


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("ending", ["csv", "tsv"])
@pytest.mark.parametrize("above", ["", "\ufeff", "Messages, by topic\n\n", "Export{d}\n{d}\n"])
def test_a_delimited_table_reads_alike_however_it_was_saved(tmp_path, delimiter, ending, above):
    rows = [*BROKEN[:2], (), ("", ""), *BROKEN[2:]]
    path = write_csv(tmp_path / f"t.{ending}", rows, (" Text", "LABEL"), delimiter=delimiter)
    written(path, above.format(d=delimiter) + path.read_bytes().decode())
    assert read(path) == read(path, 0, 1) == BROKEN
    write_csv(path, rows, None, delimiter=delimiter)
    written(path, above.format(d=delimiter) + path.read_bytes().decode())
    assert read(path, 0, 1) == BROKEN


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    lines = ["text\tlabel", *map("\t".join, ROWS)]
    assert read(written(tmp_path / "t.tsv", "\n".join(lines))) == ROWS


def test_json_lines_and_parquet_give_the_same_rows(tmp_path):
    records = [{"id": i, "Text": text, "label": label} for i, (text, label) in enumerate(BROKEN)]
    lines = "\n\n".join(map(json.dumps, records))
    (tmp_path / "t.json.gz").write_bytes(gzip.compress(lines.encode()))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "t.parquet")
    for path in (
        written(tmp_path / "t.jsonl", lines),
        tmp_path / "t.json.gz",
        tmp_path / "t.parquet",
    ):
        assert read(path) == BROKEN


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.text('ab ,;|"\t\n', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=6
    ),
    st.sampled_from([("csv", ","), ("csv", ";"), ("tsv", "\t")]),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, texts, form):
    # A cell with a tab and a line break can't be told from two rows with stray quotes.
    rows = [(text.replace("\n", "") if "\t" in text else text, "x") for text in texts]
    path = tmp_path_factory.getbasetemp() / f"written.{form[0]}"
    assert read(write_csv(path, rows, delimiter=form[1])) == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "body;topic\nhi;a\n", "no column text; its columns are 0 `body`, 1 `topic`"),
        ("t.csv", "text,label\nhi,a\nwell, hi,b\n", "line 3 has 3 cells"),
        ("t.csv", 'text,label\n"hi,a\nho,b\n', "line 2: the quotes don't pair up"),
        ("t.csv", "text,text,label\na,b,c\n", "more than one column text"),
        ("t.csv", "\n", "is empty"),
        ("t.jsonl", '{"text": "a", "label": 1}\n{"text"\n', "line 2"),
        ("t.parquet", "text,label\n", "can't be read as Parquet"),
        ("t.csv.gz", "text,label\n", "can't be decompressed"),
        ("t.xlsx", "", "save it as CSV"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path / name, text))


def test_another_encoding_must_be_named(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("text,label\ncafé,a\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"dataset\.encoding"):
        read(path)
    assert read(path, encoding="cp1252") == [("café", "a")]


def test_a_first_row_that_could_be_either_is_not_guessed(tmp_path):
    path = written(tmp_path / "t.csv", "foo,bar\nhi,a\nho,b\n")
    with pytest.raises(InputError, match=r"dataset\.header"):
        read(path, 0, 1)
    assert len(read(path, 0, 1, header=True)) == 2
    assert len(read(path, 0, 1, header=False)) == 3


def test_formats_and_buckets_give_the_same_samples_and_hold_out(tmp_path):
    rows = labelled_rows(40)
    write_csv(tmp_path / "a.csv", rows)
    records = [{"text": text, "label": label} for text, label in rows]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "b.parquet")
    local, _ = index(tmp_path, train="a")
    with served_bucket(tmp_path) as bucket:
        storage = {"endpoint": bucket.endpoint, "anonymous": True}
        for name in ("a.csv", "b.parquet"):
            remote, _ = index(tmp_path, f"gs://{bucket.name}", storage, train=name)
            assert all(remote.splits[s].same_samples(local.splits[s]) for s in ("train", "val"))
    assert len(local.splits["train"]) + len(local.splits["val"]) == 40


def test_duplicates_and_groups_stay_on_one_side_of_a_hold_out(tmp_path):
    rows = [(text, label, i // 10) for i, (text, label) in enumerate(labelled_rows(100))]
    twice = [*rows, *((text.upper(), *rest) for text, *rest in rows)]
    write_csv(tmp_path / "train.csv", twice, ("text", "label", "user"))
    for group_by, unit in ((None, 2), ("user", 20)):
        indexed, _ = index(tmp_path, val_fraction=0.4, group_by=group_by)
        assert len(indexed.splits["val"]) % unit == 0
        assert not set(indexed.splits["val"].keys) & set(indexed.splits["train"].keys)


def test_shared_and_cut_texts_are_counted(tmp_path):
    write_csv(tmp_path / "train.csv", [("my cat", "a"), ("the fig is so very red", "b")])
    write_csv(tmp_path / "val.csv", [("My  cat", "a"), ("a pear", "b"), ("fox", "a")])
    indexed, store = index(tmp_path, max_length=5)
    notes = "\n".join(indexed.notes)
    assert "1 of the 2 texts of train (50.0%) are cut" in notes
    assert "1 of the 3 texts of val are also in train" in notes
    assert "`My cat`" in notes
    view = RecordView(0, 5)
    batch = view.collate([view.decode(store.read(*indexed.splits["train"].span(1))), None], None)
    assert batch["tokens"][0, [0, -1]].tolist() == [2, 3]  # [CLS] and [SEP] survive the cut
    assert batch["mask"].sum(1).tolist() == [5, 1]


def test_a_pair_has_two_segments(tmp_path):
    write_csv(tmp_path / "train.csv", [("my cat", "red", 0), ("fig", "a", 1)], ("a", "b", "label"))
    indexed, store = index(tmp_path, text_column=["a", "b"], val_fraction=0)
    view = RecordView(0, 24)
    batch = view.collate([view.decode(store.read(*indexed.splits["train"].span(0)))], None)
    assert batch["segments"].tolist() == [[0, 0, 0, 0, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("labels", "classes", "ids"),
    [(["1", "0.0", "1.0"], ["0", "1"], [1, 0, 1]), (["1", "-1", "0"], ["-1", "0", "1"], [2, 0, 1])],
)
def test_numbers_are_labels(tmp_path, labels, classes, ids):
    write_csv(tmp_path / "train.csv", zip(["cat", "dog", "owl"], labels, strict=True))
    train = index(tmp_path, val_fraction=0)[0].splits["train"]
    assert train.classes == classes
    assert np.array_equal(train.labels, ids)


def test_a_class_spelt_in_two_ways_is_refused(tmp_path):
    write_csv(tmp_path / "train.csv", [("cat", "pet"), ("fig", "food"), ("dog", "Pet")])
    with pytest.raises(InputError, match="line 4: the label `Pet` is `pet`"):
        index(tmp_path)


def test_a_row_without_a_label_is_named(tmp_path):
    write_csv(tmp_path / "train.csv", [("cat", "a"), ("dog", "")])
    with pytest.raises(InputError, match="line 3: `dog` has no label"):
        index(tmp_path)
