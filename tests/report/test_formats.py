import json
import random
import re
import subprocess
import sys
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path

import pytest

from expkit.report import svg, terminal
from expkit.report.document import Cell, Chart, Document, Series, Table
from expkit.runs.result import Monitor, Status
from report.made import grid, write_run, write_sweep

TEXT = '=1+1 <b x="y">&amp; | *a* [l](u) \x1b[2J\nend'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def marked_up(tmp_path, report):
    def figures(job):
        operator = {"name": TEXT, "calls": 1, "self_seconds": 1, "share": 1}
        texts = {"hardware": TEXT, "notes": [TEXT], "caches": {TEXT: TEXT}, "operators": [operator]}
        texts |= {"metrics": {TEXT: -1.5}, "monitor": Monitor(TEXT, "max", -1.5)}
        return texts | ({"status": Status.ERROR, "error": TEXT} if job["seed"] else {})

    published = [{"figures": {TEXT: 1}, "hardware": TEXT, "source": TEXT}]
    jobs = grid({"model.name": [TEXT, "@b"], "data.workers": [0, 1], "seed": [0, 1]})
    write_sweep(tmp_path / "<b>", jobs, figures, published)
    return report(tmp_path / "<b>")


def test_users_text_stays_text_in_a_page_that_fetches_nothing(marked_up):
    page = Page(marked_up.text("html"))
    assert not page.tags & {"b", "script", "link", "img"}
    assert not page.attributes & {"src", "href"} and "url(" not in page.text
    assert '=1+1 <b x="y">&amp; | *a* [l](u) end' in page.text


def test_users_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(marked_up):
    cells = [cell for line in marked_up.csv for pair in line.items() for cell in pair]
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    assert marked_up.csv[0]["model.name"] == f"'{TEXT}"
    assert marked_up.csv[0][f"'{TEXT}"] == "-1.5"


def test_users_text_stays_text_in_markdown_and_in_the_terminal(marked_up):
    row = marked_up.table("Jobs")[0]
    assert row["model.name"] == r'=1+1 &lt;b x="y">&amp;amp; \| \*a\* \[l\](u) end'
    assert "\x1b" not in marked_up.terminal


def test_json_lines_fit_the_schema_in_the_docs(tmp_path, report):
    schema = json.loads((Path(__file__).parents[2] / "docs/report.schema.json").read_text())
    kinds = {"STRING": str, "FLOAT": float, "INTEGER": int, "BOOLEAN": bool, "TIMESTAMP": str}

    def check(record, fields):
        assert set(record) == {field["name"] for field in fields}
        for field in fields:
            given = record[field["name"]]
            for value in given if field.get("mode") == "REPEATED" else [given]:
                if field["type"] == "RECORD":
                    check(value, field["fields"])
                else:
                    assert value is None or type(value) is kinds[field["type"]], field

    write_sweep(tmp_path / "a", grid({"data.workers": [0, "auto"]}), lambda job: {"notes": ["x"]})
    write_run(tmp_path / "b", {"seed": 1}, score=float("nan"), status=Status.ERROR)
    records = report().records
    for record in records:
        check(record, schema)
    assert datetime.fromisoformat(records[0]["started"]).year == 2026
    assert {"name": "val/accuracy", "value": 0.9} in records[0]["metrics"]
    assert {"name": "val/accuracy", "value": None} in records[2]["metrics"]


def test_any_table_fits_the_terminal_with_every_figure_whole():
    chance = random.Random(0)

    def words(most):
        return " ".join("w" * chance.randint(1, most) for _ in range(chance.randint(1, 3)))

    for _ in range(200):
        keys, figures, width = (
            chance.randint(1, 7),
            chance.randint(1, 9),
            chance.choice([60, 80, 120]),
        )
        rows = [
            [Cell(words(chance.choice([3, 40]))) for _ in range(keys)]
            + [Cell(f"{chance.random() * 1e4:,.3f}", "±1", True, True) for _ in range(figures)]
            for _ in range(3)
        ]
        table = Table("T", [words(30) for _ in rows[0]], rows, keys)
        text = terminal.render(Document("", [], [], [table], []), width)
        assert max(map(len, text.splitlines())) <= width
        assert all(str(cell) in text for row in rows for cell in row[keys:])


def test_every_point_of_any_chart_lies_inside_it():
    chance = random.Random(0)

    def values():
        size = chance.choice([0, 1e-300, 1e-9, 1, 1e5, 1e300])
        kinds = [
            lambda: size,
            lambda: size * chance.uniform(-1, 1),
            lambda: chance.expovariate(1) ** 9,
        ]
        return chance.choice(kinds)

    for _ in range(400):
        x, y = values(), values()
        points = [(x(), y()) for _ in range(chance.choice([1, 2, 9]))]
        scales = chance.choice(["count", "wide"]), chance.choice(["linear", "from_zero", "wide"])
        drawn = svg.draw(Chart("t", "x", [Series("s", points, 0, style="both")], *scales))
        dots = re.findall(r'cx="(.*?)" cy="(.*?)"', drawn)
        assert len(dots) == len(points) and drawn.count("<text") < 25
        for across, up in dots:
            assert svg.LEFT <= float(across) <= svg.RIGHT and svg.TOP <= float(up) <= svg.BOTTOM


def test_a_report_needs_no_torch_and_survives_an_ascii_pipe(tmp_path, monkeypatch):
    write_sweep(tmp_path, grid({"seed": [0, 1]}))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    code = (
        "import sys; from expkit.report import write_report; "
        "from expkit.runs.folder import RunFolder; folder = RunFolder.at(sys.argv[1]); "
        "write_report([folder], folder); assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path])
    assert b"0.9000" in printed and b"\x1b" not in printed
