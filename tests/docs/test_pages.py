"""What the pages name exists: links, files, config keys and error messages."""

import ast
import re

import pytest

from expkit.config.composing import Composer
from expkit.config.reference import reference
from manual import PAGES, ROOT, Piece, found, pieces

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config.md").read_text() == reference(), "run `make docs`"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((.+?)\)", (ROOT / "README.md").read_text())
    assert {str(page.relative_to(ROOT)) for page in PAGES} - set(listed) == {"README.md"}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


@each_page
def test_links_and_paths_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
    for path in re.findall(r"`((?:src|tests|conf|launchers|\.ci)/[\w./-]*)`", page.read_text()):
        assert (ROOT / path).exists()


def test_keys_and_options_in_the_text_exist():
    rows = re.findall(r"^\| `(\S+)` \| `(.*?)` \|", reference(), re.MULTILINE)
    keys = {key for key, _ in rows}
    tables = tuple(f"{key}." for key, default in rows if default == "null" or default[0] == "{")
    sections = tuple(key.partition(".")[0] + "." for key in keys)
    no_keys = (".", ",", ".json", ".onnx", ".data", ".safetensors", ".*", ".callback_metrics")
    composer, unknown = Composer(), []
    for word in (word for text in found("inline") for word in text.split()):
        key, _, value = word.strip("'+").partition("=")
        if key.startswith(sections) and not key.endswith(no_keys):
            known = key in keys or key.startswith(tables)
        elif value and "*" not in value and "submitit" not in value and composer.options(key):
            known = set(value.split(",")) <= set(composer.options(key))
        else:
            continue
        unknown += [] if known else [word]
    assert not unknown


def test_the_errors_that_are_listed_are_in_the_source():
    sources = (path for top in ("src", "launchers") for path in (ROOT / top).rglob("*.py"))
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    texts = "\n".join(str(it.value) for it in nodes if isinstance(it, ast.Constant))
    quoted = re.findall(r'^\| "(.+?)" \|', (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    parts = [part for message in quoted for part in message.split(" ... ")]
    assert parts and not [part for part in parts if part not in texts]


def test_commands_are_found_in_blocks_and_in_sentences():
    page = (
        "Run `expkit stop\nRUN` on `a.b`:\n\n    expkit a \\\n        b  # why\n\n```sh\nc\n```\n"
    )
    shell = [Piece("shell", it) for it in ("expkit stop RUN", "expkit a b", "c")]
    assert list(pieces(page)) == [shell[0], Piece("inline", "a.b"), *shell[1:]]
