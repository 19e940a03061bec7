import pytest

from expkit.data.index import Index
from expkit.data.indexing import index_input
from expkit.errors import InputError
from samples import local_store, picture, write_files, write_tar


@pytest.fixture
def inputs(root, cache):
    write_files(root, ["a.jpg", "[1].jpg", "x/b.png", "x/p/c.jpg", "x/q/d.jpg", "x/.e.jpg"])
    write_files(root, {"list.txt": "x/b.png\na.jpg 7\n", "x/notes.txt": "hello"})
    write_tar(root / "s-0.tar", {"k.jpg": picture("k"), "k.cls": "3"})
    return lambda *names: index_input(local_store(root), list(names), cache)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("./a.jpg", ["a.jpg"]),
        ("[1].jpg", ["[1].jpg"]),
        ("x/", ["x/b.png", "x/p/c.jpg", "x/q/d.jpg"]),
        ("x/*", ["x/b.png", "x/p/c.jpg", "x/q/d.jpg"]),
        ("x/{p,q}", ["x/p/c.jpg", "x/q/d.jpg"]),
        ("x/**/*.jpg", ["x/p/c.jpg", "x/q/d.jpg"]),
        ("list.txt", ["x/b.png", "a.jpg"]),
        ("*.txt", ["x/b.png", "a.jpg"]),
        ("s-*.tar", ["k"]),
    ],
)
def test_each_kind_of_input_gives_its_pictures(inputs, name, keys):
    assert list(inputs(name).keys) == keys


def test_mixed_inputs_keep_their_order_and_can_be_saved(root, tmp_path, inputs):
    inputs("s-0.tar", "a.jpg", str(root / "x/p")).save(tmp_path / "saved")
    index, store = Index.open(tmp_path / "saved"), local_store(root)
    found = [bytes(store.read(*index.span(i))) for i in range(len(index))]
    assert found == [picture("k"), picture("a.jpg"), picture("x/p/c.jpg")]
    assert [index.describe(i) for i in (0, 1)] == ["k in s-0.tar", "a.jpg"]
    assert index.classes == []


@pytest.mark.parametrize("name", ["gone.jpg", "*.gif"])
def test_an_input_that_names_nothing_is_refused(inputs, name):
    with pytest.raises(InputError, match="There is no"):
        inputs("a.jpg", name)
