import pytest

from expkit.data.text.delimited import delimited_rows
from expkit.errors import InputError


def rows(text):
    found = delimited_rows(
        lambda: iter(text.splitlines(True)), "t.tsv", "\t", lambda r: "text" in r
    )
    return [cells for _, cells in found][1:]


def test_a_tsv_with_two_sound_readings_is_refused():
    with pytest.raises(InputError, match=r"line 3: .* Save the table as CSV"):
        rows('text\tlabel\nplain\ta\n"one\ttwo\nthree"\tb\n')


def test_a_tsv_with_one_sound_reading_gets_that():
    assert len(rows('text\tlabel\n"one\ta\ntwo"\tb\na 5" nail\tc\n')) == 3
    assert rows('text\tlabel\n"one\ntwo"\ta\n') == [["one\ntwo", "a"]]
    assert rows('text\tlabel\n"one\ta\n"two" more\tb\n') == [['"one', "a"], ['"two" more', "b"]]
