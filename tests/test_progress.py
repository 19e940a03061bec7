import time

from expkit import progress as module
from expkit.progress import progress


def test_quick_work_shows_nothing(capsys):
    with progress("Listing", 10) as advance:
        advance(10)
    assert capsys.readouterr().err == ""


def test_long_work_shows_plain_lines_in_a_log(capsys, monkeypatch):
    monkeypatch.setattr(module, "QUIET_SECONDS", 0)
    monkeypatch.setattr(module, "LINE_SECONDS", 0.01)
    shown, deadline = "", time.monotonic() + 30
    with progress("Indexing", 4) as advance:
        advance(1)
        while "Indexing: 25%\n" not in shown:
            assert time.monotonic() < deadline
            shown += capsys.readouterr().err
            time.sleep(0.02)
