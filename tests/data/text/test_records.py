import itertools
from types import SimpleNamespace

import pytest

from expkit.data.text.records import RecordView, Text, write_records
from expkit.data.text.vocabulary import TOKENIZER, Vocabulary
from samples import local_store
from texts import hf_folder, prose


@pytest.mark.parametrize(("count", "prompts"), [(1, False), (2, False), (1, True)])
def test_each_text_is_tokenised_once_and_counts_as_cut_only_if_it_is(tmp_path, count, prompts):
    assets = {TOKENIZER: (hf_folder(tmp_path / "m") / TOKENIZER).read_bytes()}
    spied, plain = Vocabulary(assets), Vocabulary(assets).tokenizer
    real, seen = spied.tokenizer, []

    def encode(parts, **options):
        seen.extend(parts)
        return real.encode_batch_fast(parts, **options)

    spied.tokenizer = SimpleNamespace(
        enable_truncation=real.enable_truncation, encode_batch_fast=encode
    )
    rows = list(itertools.product([prose(n, seed=n) for n in range(12)], repeat=count))
    texts = (Text(parts, "", None, None) for parts in rows)
    index, *_ = write_records(texts, tmp_path / "records", spied, 8, prompts)
    assert len(seen) == len(rows)
    for i, parts in enumerate(rows):
        plain.no_truncation()
        long = len(plain.encode(*parts, add_special_tokens=not prompts)) > 8
        plain.enable_truncation(8, direction="left" if prompts else "right")
        due = plain.encode(*parts, add_special_tokens=not prompts)
        record = RecordView(0, 8).decode(local_store(tmp_path).read(*index.span(i)))
        assert record.tolist() == [len(due), long, *due.ids, *due.type_ids]
