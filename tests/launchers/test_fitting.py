import pytest

from expkit.errors import InputError
from running import tiny, train
from samples import class_folders, write_files


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "data", train=6, val=1)


def ranks_began(run):
    return any(run.glob("logs/rank*"))


def test_empty_pictures_are_named_before_any_rank_starts_or_else_skipped(tmp_path, data):
    write_files(data, {"train/dog/5.jpg": "", "val/cat/1.jpg": ""})
    words = [*tiny(data), "trainer.max_epochs=1", "data.max_bad_samples=1"]
    with pytest.raises(InputError, match=r"train/dog/5.jpg, val/cat/1.jpg.*max_bad_samples=2"):
        train(tmp_path / "refused", *words)
    assert not ranks_began(tmp_path / "refused")
    result = train(tmp_path / "run", *words, "trainer.limit_val_batches=0")
    assert list(result.bad_samples) == ["train/dog/5.jpg"]
    assert ranks_began(tmp_path / "run")


def test_a_batch_larger_than_the_data_is_refused_before_any_rank_starts(tmp_path, data):
    with pytest.raises(InputError, match="more than the 12 training samples"):
        train(tmp_path / "run", *tiny(data, batch_size=14))
    assert not ranks_began(tmp_path / "run")
