import json

import pytest
import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from expkit.config.gpt import Shape
from expkit.data.text.vocabulary import MODEL, TOKENIZER, Vocabulary
from expkit.models import gpt, hf
from expkit.models.deferring import materialise
from expkit.models.next_tokens import _PLAIN_HEADS, NextTokens
from expkit.models.parts import freeze_all_but_head, size_of
from texts import BERT, GPT2, hf_folder

SMALL = {"layers": 2, "width": 16, "heads": 4}
STYLES = [SMALL, SMALL | {"style": "llama", "kv_heads": 2, "feed_forward": 24}]
TOKENS = torch.randint(4, 26, (2, 13), generator=torch.Generator().manual_seed(0))


def made(network):
    materialise(network)
    return network.eval()


def vocabulary(folder, config):
    hf_folder(folder, config)
    return Vocabulary({name: (folder / name).read_bytes() for name in (MODEL, TOKENIZER)})


@pytest.mark.parametrize("args", STYLES)
def test_a_gpt_has_the_size_that_a_dry_run_says_and_never_looks_ahead(args):
    network = made(gpt.build("gpt", 26, 13, **args))
    assert size_of(network) == Shape(**args, vocabulary=26).parameters(13)
    assert network.head.weight is network.embedding.weight
    changed = torch.cat([TOKENS[:, :7], TOKENS[:, 7:].flip(1)], 1)
    assert torch.equal(network(TOKENS)[:, :7], network(changed)[:, :7])
    assert not torch.allclose(network(TOKENS)[:, 7:], network(changed)[:, 7:])


def test_weights_come_into_being_a_block_at_a_time():
    network, real = gpt.build("gpt", 26, 13, **SMALL), []
    assert all(weight.is_meta for weight in network.parameters())
    materialise(network, lambda _: real.append(sum(not w.is_meta for w in network.parameters())))
    assert real == [6, 12]


class Largest(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.ndim > 1 and result.shape[-1] == 1000:
            self.count = max(self.count, result.numel() * (16 not in result.shape))
        return result


def test_the_loss_in_pieces_is_the_whole_loss_and_keeps_no_logits():
    network, gradients, kept = made(gpt.build("gpt", 1000, 13, **SMALL)), [], []

    def note(tensor):
        kept.append(tensor.shape[-1:])
        return tensor

    for at_once in (10**9, 5000):
        network.zero_grad()
        kept.clear()
        with Largest() as largest, torch.autograd.graph.saved_tensors_hooks(note, lambda it: it):
            NextTokens(network, 1000, at_once)(TOKENS[:, :-1], TOKENS[:, 1:]).sum().backward()
        gradients.append([weight.grad.clone() for weight in network.parameters()])
    assert largest.count == 5000
    assert (1000,) not in kept
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=[pytest.mark.slow] * (kind not in ("gpt2", "llama")))
        for kind in [*sorted(_PLAIN_HEADS), "gpt_neox_japanese"]
    ],
)
def test_a_causal_models_loss_is_that_of_its_own_logits(tmp_path, kind):
    config = {"model_type": kind, "hidden_size": 16, "num_hidden_layers": 2, "pad_token_id": 0}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 32}
    config |= {"initializer_range": 0.5, "bos_token_id": 2, "eos_token_id": 3}
    config |= {
        "gpt_neo": {"attention_types": [[["global"], 2]], "num_layers": 2},
        "gptj": {"rotary_dim": 4},
        "granite": {"logits_scaling": 4.0},
        "opt": {"word_embed_proj_dim": 8, "ffn_dim": 32},
    }.get(kind, {})
    network = made(hf.build(kind, False, vocabulary(tmp_path, config)))
    expected = F.cross_entropy(network(TOKENS[:, :-1]).logits.mT, TOKENS[:, 1:], reduction="none")
    found = NextTokens(network, 26, 100)(TOKENS[:, :-1], TOKENS[:, 1:])
    torch.testing.assert_close(found, expected)


def test_pretrained_causal_weights_arrive_whole_and_tied(tmp_path):
    words = vocabulary(tmp_path, GPT2)
    saved = made(hf.build("any", False, words)).bfloat16()
    saved.save_pretrained(tmp_path)
    assert json.loads((tmp_path / MODEL).read_text())["dtype"] == "bfloat16"
    loaded = made(hf.build(str(tmp_path), True, words))
    assert loaded.lm_head.weight is loaded.transformer.wte.weight
    torch.testing.assert_close(loaded.state_dict(), saved.float().state_dict(), atol=0, rtol=0)


def test_freezing_leaves_every_layer_of_a_new_head_to_learn(tmp_path):
    config = BERT | {"model_type": "roberta", "pad_token_id": 0}
    freeze_all_but_head(network := hf.build("any", False, vocabulary(tmp_path, config), 3))
    learning = {
        name.rpartition(".")[0] for name, it in network.named_parameters() if it.requires_grad
    }
    assert learning == {"classifier.dense", "classifier.out_proj"}
