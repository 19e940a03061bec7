"""The report as Markdown, for a pull request or a CI job's summary."""

import re

from expkit.report.document import Document, Table, plain

# An underscore inside a word is not emphasis, and config keys are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")


def render(document: Document) -> str:
    lines = [f"# {_text(document.title)}", "", _text(" · ".join(document.facts)), ""]
    lines += [f"- **{_text(f.headline)}** {_text(f.text)}".rstrip() for f in document.findings]
    for table in document.tables:
        lines += ["", f"## {_text(table.title)}", "", *_table(table)]
        lines += [line for note in table.notes for line in ("", _text(note))]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", plain(text)).replace("&", "&amp;").replace("<", "&lt;")


def _table(table: Table) -> list[str]:
    columns = [at for at, header in enumerate(table.headers) if header]  # not the page's bars
    lines = [
        [_text(table.headers[at]) for at in columns],
        ["---:" if table.is_numeric(at) else "---" for at in columns],
        *([_text(str(row[at])) for at in columns] for row in table.rows),
    ]
    return [f"| {' | '.join(line)} |" for line in lines]
