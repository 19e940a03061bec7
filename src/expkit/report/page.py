"""The report as one HTML page, with no script and nothing to fetch."""

from html import escape
from importlib.resources import files

from expkit.report import svg
from expkit.report.document import EMULATED_MARK, Cell, Chart, Document, Finding, Table, plain
from expkit.report.tables import PARTS

MOST_IN_LEGEND = 8
SHORT_ROWS = 14  # a longer table goes below the charts or, if it is of details, starts folded
LONG_ROWS = 30  # a longer one scrolls in its box
PROSE = 40  # characters, from which a cell may wrap


def render(document: Document) -> str:
    style = files("expkit.report").joinpath("page.css").read_text(encoding="utf-8")
    facts = "".join(f"<li>{_text(fact)}</li>" for fact in document.facts)
    main = [table for table in document.tables if not table.detail]
    body = [
        f'<header><p class="brand">expkit report</p><h1>{_text(document.title)}</h1>',
        f'<ul class="facts">{facts}</ul></header>',
        f'<ul class="findings">{"".join(map(_finding, document.findings))}</ul>',
        _sections([table for table in main if len(table.rows) <= SHORT_ROWS]),
        f'<div class="charts">{"".join(map(_chart, document.charts))}</div>',
        _sections([table for table in main if len(table.rows) > SHORT_ROWS]),
        *(_details(table) for table in document.tables if table.detail),
    ]
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<meta http-equiv="Content-Security-Policy" '
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">",
            f"<title>{_text(document.title)} · expkit report</title>",
            f"<style>\n{style}</style></head><body><main>",
            *body,
            "</main></body></html>\n",
        ]
    )


def _text(text: str) -> str:
    return escape(plain(text))


def _finding(finding: Finding) -> str:
    headline, text = _text(finding.headline), _text(finding.text)
    return f'<li class="{finding.tone}"><strong>{headline}</strong> {text}</li>'


def _sections(tables: list[Table]) -> str:
    parts = (f"<section><h2>{_text(t.title)}</h2>{_table(t)}</section>" for t in tables)
    return f'<div class="tables">{"".join(parts)}</div>'


def _details(table: Table) -> str:
    state = " open" * (len(table.rows) <= SHORT_ROWS)
    return f"<details{state}><summary>{_text(table.title)}</summary>{_table(table)}</details>"


def _table(table: Table) -> str:
    heads, columns = [], []
    for at, header in enumerate(table.headers):
        kind = "key" if at < table.keys else "number" if table.is_numeric(at) else ""
        swatch = f'<i class="swatch {header}"></i>' if header in PARTS and kind == "number" else ""
        cells = [row[at] for row in table.rows]
        aside = max(len(cell.aside) for cell in cells)
        heads.append(f'<th class="{kind}">{swatch}{_text(header)}{_aside("", aside)}</th>')
        columns.append([_cell(cell, kind, aside) for cell in cells])
    rows = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
    box = "scroll long" if len(table.rows) > LONG_ROWS else "scroll"
    notes = "".join(f'<p class="note">{_text(note)}</p>' for note in table.notes)
    return (
        f'<div class="{box}"><table><thead><tr>{"".join(heads)}</tr></thead>'
        f"<tbody>\n{rows}</tbody></table></div>{notes}"
    )


def _aside(text: str, width: int) -> str:
    """Equally wide down a column, so that the figures and their header line up."""
    return f' <small style="width:{width}ch">{_text(text)}</small>' if width else ""


def _cell(cell: Cell, kind: str, aside_width: int) -> str:
    content = _text(cell.text)
    if cell.tone in PARTS:
        content = f'<i class="swatch {cell.tone}"></i>{content}'
    if cell.emulated:
        content += f'<abbr title="emulated">{EMULATED_MARK}</abbr>'
    content += _aside(cell.aside, aside_width)
    if cell.bar:
        parts = (
            f'<i class="{part}" style="width:{share:.1%}"></i>' for part, share in cell.bar.items()
        )
        content = f'<span class="bar">{"".join(parts)}</span>{content}'
    classes = [kind, cell.tone * (cell.tone not in PARTS), "prose" * (len(cell.text) > PROSE)]
    return f'<td class="{" ".join(filter(None, classes))}">{content}</td>'


def _chart(chart: Chart) -> str:
    named = (s for s in chart.series if s.name and (s.colour is not None or s.style == "guide"))
    entries = {s.name: s for s in sorted(named, key=lambda s: (s.colour is None, s.colour))}
    legend = "".join(
        f'<li><i class="swatch {svg.colour_class(series)}"></i>{_text(name)}</li>'
        for name, series in list(entries.items())[:MOST_IN_LEGEND]
    )
    return (
        f"<figure><figcaption>{_text(chart.title)}</figcaption>{svg.draw(chart)}"
        f'<ul class="legend">{legend}</ul><p class="note">{_text(chart.note)}</p></figure>'
    )
