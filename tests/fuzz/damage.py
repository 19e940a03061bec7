"""Ways to spoil a file. For a long, random search: FUZZ_EXAMPLES=5000 pytest tests/fuzz"""

import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_LONG = int(os.environ.get("FUZZ_EXAMPLES", 0))

fuzzed = settings(
    max_examples=_LONG or 25,
    derandomize=not _LONG,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

_MARKS = [b"\0", b"\xff", b'"', b"\n", b"\r", b",", b"\t", b"-", b"9" * 20, b"[" * 2000]
_JUNK = st.sampled_from(_MARKS) | st.binary(max_size=6)
ODD = st.sampled_from(
    [None, True, -1, 0, 2**70, 10**400, 1e308, float("nan"), "", "x", [], [1], [[]], {}, {"a": 1}]
)


@st.composite
def spoilt(draw, data):
    """With a few bytes changed, added or dropped, or cut short."""
    data = bytearray(data)
    chance = draw(st.randoms(use_true_random=False))
    for junk in draw(st.lists(_JUNK, min_size=1, max_size=3)):
        at = chance.randint(0, len(data))
        data[at : at + chance.choice([len(junk), len(junk), len(junk), 0, 3, len(data)])] = junk
    return bytes(data)


@st.composite
def retyped(draw, data):
    """Still JSON, but with one value odd or missing."""
    top = inner = [json.loads(data)]
    key = 0
    while inner[key] and isinstance(inner[key], dict | list) and draw(st.integers(0, 4)):
        inner = inner[key]
        key = draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner))))
    inner[key] = draw(ODD)
    if inner is not top and not draw(st.integers(0, 4)):
        del inner[key]
    return json.dumps(top[0]).encode()
