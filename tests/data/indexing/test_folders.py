import pytest

from expkit.config.dataset import DatasetConfig
from expkit.data.index import UNLABELLED, Index
from expkit.data.shard_writer import write_shards
from expkit.errors import InputError
from samples import class_folders, local_store, write_files


def test_class_folders_give_keys_labels_and_addresses(root, index):
    class_folders(root, train=2, val=1)
    indexed = index()
    train = Index.open(indexed.folders["train"])
    assert list(train.keys) == [f"train/{c}/{i}.jpg" for c in ("cat", "dog") for i in (0, 1)]
    assert train.labels.tolist() == [0, 0, 1, 1]
    assert train.classes == indexed.splits["val"].classes == ["cat", "dog"]
    assert local_store(root).read(*train.span(3)) == (root / "train/dog/1.jpg").read_bytes()
    assert indexed.notes == []


def test_clutter_is_neither_a_sample_nor_a_class(root, train):
    real = ["train/cat/a.JPEG", "train/cat/deep/er/b.Png", "train/dog/c d.webp"]
    clutter = [
        "train/.ipynb_checkpoints/a.jpg",
        "train/__MACOSX/cat/a.jpg",
        "train/cat/._a.JPEG",
        "train/cat/notes.txt",
        "train/docs/readme.md",
        "train/preview.png",
    ]
    write_files(root, real + clutter)
    assert train() == dict(zip(real, ["cat", "cat", "dog"], strict=True))


def test_linked_folders_and_files_are_followed(root, tmp_path, train):
    write_files(tmp_path, ["elsewhere/a.jpg", "b.jpg"])
    (root / "train/dog").mkdir(parents=True)
    (root / "train/cat").symlink_to(tmp_path / "elsewhere")
    (root / "train/dog/b.jpg").symlink_to(tmp_path / "b.jpg")
    assert train() == {"train/cat/a.jpg": "cat", "train/dog/b.jpg": "dog"}


def test_pictures_that_are_left_out_are_mentioned(root, index):
    write_files(class_folders(root, train=2, val=1), ["train/cat/x.HEIC", "train/loose.jpg"])
    notes = " ".join(index().notes)
    assert "x.HEIC" in notes
    assert "loose.jpg" in notes


def test_a_class_missing_from_val_shifts_no_label(root, index):
    write_files(class_folders(root, "abc", train=1), ["val/a/0.jpg", "val/c/0.jpg"])
    indexed = index()
    for val in (indexed.splits["val"], Index.open(indexed.folders["val"])):
        assert (val.labels.tolist(), val.classes) == ([0, 2], ["a", "b", "c"])


def test_a_class_missing_from_train_is_an_error(root, index):
    write_files(class_folders(root, train=1), ["val/bird/0.jpg"])
    with pytest.raises(InputError, match="val has classes that train lacks: bird"):
        index()


def test_numbered_folders_keep_their_numbers(root, index):
    class_folders(root, ["1", "10", "2"], train=1, val=1)
    indexed = index()
    assert indexed.splits["train"].labels.tolist() == [1, 10, 2]
    assert len(indexed.splits["val"].classes) == 11
    assert "8 have no samples" in indexed.notes[0]


def test_long_codes_are_names_rather_than_ids(root, index):
    class_folders(root, ["4006381333931", "5000112548167"], train=1, val=1)
    assert index().splits["train"].labels.tolist() == [0, 1]


def test_num_classes_must_cover_the_data(root, index):
    class_folders(root, "abc", train=1, val=1)
    assert index(num_classes=5).splits["train"].classes == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"num_classes=2.*takes 3"):
        index(num_classes=2)


def test_a_flat_folder_has_no_labels(root, index):
    write_files(root, ["train/a.jpg", "train/b.jpg", "train/old/c.jpg"])
    train = index(val_fraction=0).splits["train"]
    assert (train.labels.tolist(), train.classes) == ([UNLABELLED] * 3, [])


def test_class_folders_at_the_top_leave_out_the_other_splits(root, train):
    write_files(root, ["cat/0.jpg", "dog/0.jpg", "val/cat/1.jpg"])
    assert train(train=".") == {"cat/0.jpg": "cat", "dog/0.jpg": "dog"}


@pytest.mark.parametrize(
    "files",
    [
        ["cat/0.jpg", "dog/0.jpg"],
        ["cat/0.jpg", "cat/1.jpg", "cat/old/0.jpg", "dog/0.jpg", "dog/old/0.jpg"],
        ["benign/patient1/0.png", "malignant/patient2/0.png"],
        ["valley/0.jpg", "trainers/0.jpg", "protest/0.jpg"],
    ],
)
def test_class_folders_at_the_top_need_no_setting(root, index, train, files):
    write_files(root, [*files, "notes/a.txt", "test.jpg", ".test/a.jpg"])
    assert train() == train(train=".") == {name: name.split("/")[0] for name in files}
    assert "folders at the top are the classes" in index(val_fraction=0).notes[0]


def test_class_folders_at_the_top_are_split_as_before_once_they_have_shards(root, index):
    write_files(root, [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(20)])
    before = index()
    write_shards(local_store(root), DatasetConfig(), before, seed=0)
    assert index().notes == before.notes
    assert {f"{key}.jpg" for key in index("wds").splits["val"].keys} == {*before.splits["val"].keys}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["test/a/0.jpg", "training/b/0.jpg"], "(?s)may be its splits.*'dataset.train=training'"),
        (["Train/0.jpg", "Test/0.jpg"], "'dataset.train=Train'"),
        (["seg_train/a/0.jpg", "seg_pred/0.jpg"], "'dataset.train=seg_train'"),
        (["a/0.jpg", "b/0.jpg", "train.csv"], "'dataset.train=train.csv'"),
        (["a/0.jpg", "b/0.jpg", "test/0.jpg"], "test/ may be its splits"),
        (["images/0.jpg", "masks/0.png"], "images/ seems to be no class"),
        (["2023/cat/0.jpg", "2024/cat/0.jpg"], "inner folders of 2023/cat, 2024/cat"),
        (["pets/cat/0.jpg", "pets/dog/0.jpg", "notes/a.txt"], "all its pictures are in pets/"),
        (["0.jpg", "1.jpg", "2.jpg", "a/0.jpg", "b/0.jpg"], "in no folder"),
    ],
)
def test_folders_at_the_top_that_may_be_no_classes_are_not_guessed_at(root, index, files, message):
    write_files(root, files)
    with pytest.raises(InputError, match=message):
        index()


def test_split_folders_are_never_taken_for_classes(root, index):
    class_folders(root / "all", train=2, test=2)
    with pytest.raises(InputError, match="which are splits"):
        index(train="all", val_fraction=0)


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ([], {}, "empty or doesn't exist"),
        (["cat/0.jpg"], {}, r"(?s)has cat/.*dataset.train=\."),
        (["shards/train-0.tar"], {}, "data=wds_local"),
        (["train/cat/0.heic"], {}, "has no pictures"),
        (["train/cat/0.jpg"], {"val": "valid"}, "dataset.val=valid names nothing"),
        (["train/cat/0.jpg"], {"test": "test"}, "dataset.test=test names nothing"),
        (["train/cat/0.jpg"], {"layout": "wds"}, "expkit shard"),
    ],
)
def test_a_wrong_place_gets_its_remedy(root, index, files, settings, message):
    write_files(root, files)
    with pytest.raises(InputError, match=message):
        index(**settings)


def test_val_alone_needs_no_train(root, index):
    class_folders(root, val=2)
    indexed = index(wanted=("val",))
    assert list(indexed.splits) == list(indexed.folders) == ["val"]
    assert indexed.splits["val"].classes == ["cat", "dog"]


def test_validating_on_training_samples_is_pointed_out(root, index):
    class_folders(root, train=2)
    assert "4 of the samples of val are also in train" in index(val="train").notes[0]
