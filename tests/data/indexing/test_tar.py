import contextlib
import io
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expkit.data.indexing.tar import BadTar, members

FORMATS = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
NAMES = st.lists(
    st.text("aé .=\n", min_size=1, max_size=40).map("x{}".format), min_size=1, max_size=4
)


def packed(files, format=tarfile.PAX_FORMAT, **options):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=format, **options) as tar:
        for name, data in files:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            with contextlib.suppress(ValueError):  # a name that ustar can't hold
                tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


def scan(data):
    return list(members(lambda start, count: data[start : start + count], len(data)))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(NAMES.map("/".join), st.integers(0, 1100).map(bytes)), max_size=5),
    st.sampled_from(FORMATS),
)
def test_headers_are_read_as_tarfile_reads_them(files, format):
    data = packed(files, format, pax_headers={"comment": "global"})
    with tarfile.open(fileobj=io.BytesIO(data)) if files else contextlib.nullcontext([]) as tar:
        assert [m[:3] for m in scan(data)] == [(m.name, m.offset_data, m.size) for m in tar]


@pytest.mark.parametrize("format", FORMATS[1:])
def test_a_member_past_8_gb_has_its_true_size(format):
    member = tarfile.TarInfo("big.jpg")
    member.size = 2**34
    head = member.tobuf(format)
    found = members(
        lambda at, count: head[at : at + count] or bytes(count), len(head) + 2**34 + 512
    )
    assert [m.size for m in found] == [2**34]


def test_tars_that_were_joined_are_read_to_the_end():
    data = packed([("a", b"1")]) + packed([("b", b"2")]) + b"trailing" * 100
    assert [member.name for member in scan(data)] == ["a", "b"]


def test_a_cut_anywhere_before_the_end_is_noticed():
    data = packed([("é" * 80, b"1" * 600), ("b", b"2")], tarfile.GNU_FORMAT)
    for length in range(0, 8 * 512, 128):
        with pytest.raises(BadTar):
            scan(data[:length])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, 4095), st.binary(min_size=1, max_size=8))
def test_damage_gives_members_within_the_file_or_a_named_error(at, junk):
    data = bytearray(packed([("é" * 80, b"1" * 600), ("b", b"2")]))
    data[at : at + len(junk)] = junk
    with contextlib.suppress(BadTar):
        assert all(0 <= m.size <= len(data) - m.offset for m in scan(bytes(data)))
