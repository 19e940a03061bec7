import pytest

from expkit.report import write_report
from expkit.runs.folder import RunFolder
from report.made import Report


@pytest.fixture
def report(tmp_path, capsys, monkeypatch):
    """Reports on the given folders, or on the test's own, at 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")

    def make(*places):
        folders = [RunFolder.at(str(place)) for place in places or [tmp_path]]
        write_report(folders, RunFolder.at(str(tmp_path / ".out")))
        return Report(tmp_path / ".out", capsys.readouterr().out.rpartition("\nReport: ")[0])

    return make
