"""The manual's pages, and the commands and snippets in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]

_PIECE = re.compile(
    r"^```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^```$"
    r"|(?<=\n\n)(?P<indented>(?: {4}.*\n)+)"
    r"|`(?P<inline>[^`]+)`",
    re.MULTILINE,
)
_PROGRAM = re.compile(r"(expkit|python|make|pip) ")


@dataclass(frozen=True)
class Piece:
    kind: str  # "shell" for one command, "inline" for other code in a sentence, or a language
    text: str


def pieces(text):
    """In the page's order."""
    for match in _PIECE.finditer(text):
        if inline := match["inline"]:
            inline = " ".join(inline.split())
            yield Piece("shell" if _PROGRAM.match(inline) else "inline", inline)
        elif match["language"] in (None, "", "sh", "bash"):
            lines = (match["indented"] or match["fenced"]).replace("\\\n", " ").splitlines()
            commands = (" ".join(line.partition(" # ")[0].split()) for line in lines)
            yield from (Piece("shell", command) for command in commands if command)
        else:
            yield Piece(match["language"], match["fenced"])


def found(kind):
    """The distinct pieces of a kind, over all pages."""
    texts = (it.text for page in PAGES for it in pieces(page.read_text()) if it.kind == kind)
    return list(dict.fromkeys(texts))
