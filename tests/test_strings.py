import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from expkit.strings import Strings


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(), min_size=1), st.data())
def test_packed_strings_behave_like_a_list(texts, data):
    ids = data.draw(st.lists(st.integers(0, len(texts) - 1)))
    packed = Strings.join([Strings.of(texts[:1]), Strings.of(texts[1:])])
    assert list(packed) == texts
    assert list(packed.take(np.array(ids, np.int64))) == [texts[i] for i in ids]
