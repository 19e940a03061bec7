"""Tiny texts and tiny Hugging Face models, and the overrides for a run of each text task."""

import csv
import json
import random
from pathlib import Path

from running import EXACT

TOPICS = {
    "animal": ["cat", "dog", "owl", "fox"],
    "colour": ["red", "blue", "green", "pink"],
    "fruit": ["pear", "plum", "fig", "lime"],
}
FILLERS = ["the", "a", "my", "is", "was", "very", "so", "and", "here", "now"]
WORDS = [*FILLERS, *(word for words in TOPICS.values() for word in words)]
SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]

BERT = {
    "model_type": "bert",
    "architectures": ["BertForMaskedLM"],
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 32,
    "initializer_range": 0.2,  # at this width, the usual one learns too slowly
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
GPT2 = {
    "model_type": "gpt2",
    "architectures": ["GPT2LMHeadModel"],
    "n_embd": 16,
    "n_layer": 2,
    "n_head": 2,
    "n_positions": 32,
    "attn_pdrop": 0.0,
    "embd_pdrop": 0.0,
    "resid_pdrop": 0.0,
    "bos_token_id": 3,
    "eos_token_id": 3,
}


def text_classification(root, *, batch_size=6):
    """Writes 36 training and 6 validation texts of 3 classes, and an encoder without dropout."""
    root, rows = Path(root), labelled_rows(42)
    write_csv(root / "train.csv", rows[:36])
    write_csv(root / "val.csv", rows[36:])
    data = [f"dataset.path={root}", "dataset.max_length=24", f"data.batch_size={batch_size}"]
    model = ["model=hf", f"model.name={hf_folder(root / 'encoder')}", "model.pretrained=false"]
    return ["task=text_classification", *data, *model, "optimizer.lr=0.01", *EXACT]


def language_model(root, *, batch_size=6):
    """Writes 36 training and 6 validation windows of 16 characters, for a small GPT."""
    root = Path(root)
    root.mkdir(parents=True, exist_ok=True)
    text = prose(200)
    (root / "train.txt").write_text(text[: 36 * 16])
    (root / "val.txt").write_text(text[36 * 16 : 42 * 16])
    data = [f"dataset.path={root}", "dataset.max_length=16", f"data.batch_size={batch_size}"]
    model = ["model.args.layers=2", "model.args.width=16", "model.args.heads=2"]
    return ["task=language_model", *data, *model, "optimizer.lr=0.01", "task.new_tokens=8", *EXACT]


def labelled_rows(count, seed=0):
    """Distinct texts of many lengths, each with a word that gives its class away."""
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        label = list(TOPICS)[len(rows) % 3]
        words = [rng.choice(TOPICS[label]), *rng.choices(FILLERS, k=rng.randrange(1, 18))]
        rows[" ".join(words)] = label
    return list(rows.items())


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def write_csv(path, rows, header=("text", "label"), **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return path


def hf_folder(folder, config=BERT):
    """A model's config and a tokenizer of whole words, without weights."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    ids = {word: i for i, word in enumerate([*SPECIALS, *WORDS])}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(SPECIALS)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "BertTokenizer", "mask_token": "[UNK]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": len(ids)}))
    return folder
