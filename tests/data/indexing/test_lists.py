import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expkit.data.indexing.rows import parse
from expkit.errors import InputError
from samples import class_folders, write_files

A, B = "img/a b.jpg", "img/c,d.PNG"


@pytest.mark.parametrize(
    "text",
    [
        f"{A} big cat\n{B} dog\n",
        f"\ufeff{A}\tbig cat\r\n\r\n{B}\tdog",
        f"{A}   big cat  \r{B} dog\r",
        f'path,label\n{A},big cat\n"{B}",dog\n,\n',
        f"{B},dog\n{A}, big cat\n",
        f"My pictures\n\nfile;class\n{A};big cat\n{B};dog\n",
        f'label,file\nbig cat,{A}\ndog,"{B}"\n',
        f',path,width,Label\n0,{A},5,big cat\n1,"{B}",6,dog\n',
        f'# made today\nfile label\n"{A}" "big cat"\n./{B} dog\n',
        "img\\a b.jpg big cat\nimg\\c,d.PNG dog\n",
    ],
)
def test_list_files_are_read_as_people_write_them(root, train, text):
    write_files(write_files(root, [A, B, "img/unlisted.jpg"]), {"train.txt": text})
    assert train(train="train.txt") == {A: "big cat", B: "dog"}


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(*[st.text('ab é,;"/', max_size=6).map("x{}x".format)] * 2), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_whatever_a_csv_writer_writes_is_read_back(rows, delimiter, header):
    rows = [(f"{name}.jpg", label) for name, label in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("path", "label")] * header + rows)
    text.seek(0)
    assert [(row.path, row.label) for row in parse(text, "list")] == rows


def test_accents_match_however_they_are_encoded(root, train):
    write_files(root, ["img/cafe\u0301/a.jpg", "img/cafe\u0301/b.jpg"])
    write_files(root, {"t.txt": "img/caf\xe9/a.jpg caf\xe9\nimg/caf\xe9/b.jpg cafe\u0301"})
    assert list(train(train="t.txt").values()) == ["caf\xe9"] * 2


def test_a_column_of_sizes_is_no_label(root, train):
    write_files(write_files(root, ["a.jpg"]), {"t.csv": "id,file,width\n1,a.jpg,640"})
    assert train(train="t.csv") == {"a.jpg": None}


def test_numbers_are_class_ids_in_every_split(root, index):
    write_files(root, ["a.jpg", "b.jpg", "c.jpg", "d.jpg"])
    write_files(root, {"t.txt": "b.jpg 10\na.jpg 2\nc.jpg 0\n", "v.txt": "d.jpg 10.0\n"})
    splits = index(train="t.txt", val="v.txt").splits
    assert list(splits["train"].keys) == ["b.jpg", "a.jpg", "c.jpg"]
    assert splits["train"].labels.tolist() == [10, 2, 0]
    assert splits["val"].labels.tolist() == [10]


def test_a_number_that_train_lacks_needs_num_classes(root, index):
    write_files(write_files(root, ["a.jpg", "b.jpg"]), {"t.txt": "a.jpg 0", "v.txt": "b.jpg 3"})
    with pytest.raises(InputError, match="train lacks: 3"):
        index(train="t.txt", val="v.txt")
    assert index(train="t.txt", val="v.txt", num_classes=4).splits["val"].labels.tolist() == [3]


def test_numbered_val_goes_with_named_train_folders(root, index):
    write_files(class_folders(root, train=1), ["val/a.jpg", "val/b.jpg"])
    write_files(root, {"val.txt": "a.jpg 1\nb.jpg 0\n"})
    indexed = index(val="val.txt")
    assert indexed.splits["val"].labels.tolist() == [1, 0]
    assert "0 is cat" in indexed.notes[0]


@pytest.mark.parametrize(
    ("place", "path"),
    [("lists/t.txt", "img/x/a.jpg"), ("img/t.txt", "x/a.jpg"), ("lists/t.txt", "../img/x/a.jpg")],
)
def test_paths_start_beside_the_list_or_at_the_top(root, train, place, path):
    write_files(write_files(root, ["img/x/a.jpg"]), {place: f"{path} cat"})
    assert train(train=place) == {"img/x/a.jpg": "cat"}


def test_absolute_paths_and_missing_labels_are_allowed(root, tmp_path, train):
    write_files(tmp_path, ["far/a.jpg"])
    write_files(root, {"t.txt": f"{tmp_path}/far/a.jpg\n"})
    assert train(train="t.txt") == {f"{tmp_path}/far/a.jpg": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg 0\n\ngone.jpg 1\n", "line 3: there is no gone.jpg"),
        ("a.jpg 0\nnonsense\n", "line 2"),
        ("a.heic 0\na.jpg 1\n", "line 1"),
        ("a.jpg 0 1 1\n", "several labels"),
        ("a.jpg,3,cat\n", "unclear which holds the labels"),
        ("a.jpg,cat\na.jpg,cat,dog\n", "line 2.*more than 2 columns"),
        ("", "names no picture"),
        ("a.jpg 0\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_list_is_refused_with_its_line(root, train, text, message):
    write_files(write_files(root, ["a.jpg"]), {"t.txt": text})
    with pytest.raises(InputError, match=message):
        train(train="t.txt")


def test_a_replaced_picture_renews_the_index_of_an_unchanged_list(root, index):
    write_files(root, {"t.txt": "x/a.jpg 0", "x/a.jpg": b"1"})
    index(train="t.txt", val_fraction=0)
    write_files(root, {"x/a.jpg": b"123"})
    assert index(train="t.txt", val_fraction=0).splits["train"].lengths.tolist() == [3]
