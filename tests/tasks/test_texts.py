import importlib.util
import math
import shutil

import numpy as np
import pytest
import torch

import texts
from running import at, losses, tensors, train
from using import evaluated, expkit, predicted, rows_of

SHARDED = ["strategy=fsdp", "+strategy.args.min_params=1"]
QUIET = ["logger=csv", "trainer.max_steps=4"]


def causal_hf(root):
    own = [it for it in texts.language_model(root) if not it.startswith("model.")]
    (root / "train.txt").write_text(texts.prose(400))
    (root / "val.txt").write_text(texts.prose(100, seed=1))
    folder = texts.hf_folder(root / "model", texts.GPT2)
    return [*own, "model=hf", f"model.name={folder}", "model.pretrained=false"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A run whose encoder's folder is gone."""
    root = tmp_path_factory.mktemp("classifier")
    overrides = texts.text_classification(root)
    result = train(root / "run", *overrides, "logger=csv", "trainer.max_epochs=8")
    shutil.rmtree(root / "encoder")
    return root, result


@pytest.mark.parametrize(
    "setup",
    [
        texts.text_classification,
        texts.language_model,
        pytest.param(causal_hf, marks=pytest.mark.slow),
    ],
)
def test_two_sharded_ranks_learn_what_one_process_does(tmp_path, setup):
    overrides = [*setup(tmp_path), *QUIET]
    one = train(tmp_path / "one", *overrides)
    spread = [*SHARDED, "model.activation_checkpointing=true"]
    spread += ["task.logits_at_once=200"] * (setup is not texts.text_classification)
    two = train(tmp_path / "two", *overrides, *spread)
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-4)
    ran = at(tmp_path / "one").read_tree("config.yaml")
    chosen = "characters" if setup is texts.language_model else ran["model"]["name"]
    assert ran["dataset"]["tokenizer"] == chosen
    assert two.metrics["val/loss"] == pytest.approx(one.metrics["val/loss"], rel=1e-4)
    assert two.data_fingerprint == one.data_fingerprint


def test_a_classifier_learns_and_its_figures_agree(classifier, tmp_path):
    root, result = classifier
    assert result.metrics["train/loss"] < 0.9
    assert result.metrics["val/majority_baseline"] == pytest.approx(1 / 3)
    texts.write_csv(tmp_path / "new.csv", texts.labelled_rows(31, seed=5))
    scores = evaluated(root / "run", tmp_path / "out.json", f"dataset.path={tmp_path}")
    assert scores["metrics"]["val/samples"] == 31
    assert scores["metrics"]["val/majority_baseline"] == pytest.approx(11 / 31)
    mean = np.mean([it["f1"] for it in scores["classes"]])
    assert scores["metrics"]["val/macro_f1"] == pytest.approx(mean)


def test_predict_keeps_the_columns_and_plain_transformers_agrees(classifier, tmp_path):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    run, rows = classifier[0] / "run", [("7", "My cat,\nhere", "-5"), ("8", "NA", "")]
    table = texts.write_csv(tmp_path / "new.csv", rows, ("id", "Text", "sum"), delimiter=";")
    answers = predicted(run, tmp_path / "out.csv", table)
    assert [tuple(row.values())[:3] for row in answers] == rows
    assert expkit("export", run, "--out", tmp_path / "plain") == 0
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path / "plain")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "plain")
    for row in answers:
        best = model(**tokenizer(row["Text"], return_tensors="pt")).logits.softmax(1).max(1)
        assert model.config.id2label[best.indices.item()] == row["class_1"]
        assert best.values.item() == pytest.approx(float(row["probability_1"]), abs=1e-5)


def test_a_mistyped_file_is_not_taken_for_a_text(classifier, tmp_path, capsys):
    assert expkit("predict", classifier[0] / "run", "mesages.cvs", "--out", tmp_path / "o.csv") == 2
    assert "no table or text file" in capsys.readouterr().err


@pytest.mark.slow
def test_a_classifier_exports_to_onnx_for_any_length(classifier, tmp_path):
    import onnxruntime

    run = classifier[0] / "run"
    (row,) = predicted(run, tmp_path / "out.csv", "the a my is was very so")
    assert expkit("export", run, "--out", tmp_path / "m.onnx") == 0
    tokens = np.array([[2, 4, 5, 6, 7, 8, 9, 10, 3]])
    given = {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0}
    (logits,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, given)
    best = torch.tensor(logits).softmax(1).max().item()
    assert best == pytest.approx(float(row["probability_1"]), abs=1e-4)


def test_a_language_model_continues_a_prompt_without_its_data(tmp_path):
    overrides = texts.language_model(data := tmp_path / "data")
    for name in ("train.txt", "val.txt"):
        (data / name).write_text("the cat is here. " * 40)
    result = train(run := tmp_path / "run", *overrides, "logger=csv", "trainer.max_steps=80")
    assert result.metrics["val/perplexity"] == pytest.approx(math.exp(result.metrics["val/loss"]))
    assert result.metrics["train/tokens_per_second"] == pytest.approx(
        16 * result.samples_per_second
    )
    (data / "train.txt").write_text("abc xyz " * 80)  # another alphabet, which must not be adopted
    tuned = [*overrides, *QUIET, f"model.init_from={run}", "optimizer.lr=0"]
    start = train(tmp_path / "tuned", *tuned).metrics["val/loss"]
    assert start == pytest.approx(result.metrics["val/loss"])
    shutil.rmtree(data)
    (row,) = predicted(run, tmp_path / "out.csv", "the cat", "task.temperature=0")
    assert row == {"prompt": "the cat", "continuation": " is here"}


@pytest.mark.slow
def test_a_causal_export_continues_as_predict_does(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    train(run := tmp_path / "run", *causal_hf(tmp_path), *QUIET)
    shutil.rmtree(tmp_path / "model")
    assert expkit("export", run, "--out", tmp_path / "plain") == 0
    assert expkit("predict", run, "my cat", "task.temperature=0", "--out", tmp_path / "o.csv") == 0
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "plain")
    prompt = tokenizer("my cat", add_special_tokens=False, return_tensors="pt").input_ids
    whole = AutoModelForCausalLM.from_pretrained(tmp_path / "plain").generate(
        prompt, max_new_tokens=8
    )
    expected = tokenizer.decode(whole[0, 2:], skip_special_tokens=True)
    assert rows_of(tmp_path / "o.csv")[0]["continuation"].split() == expected.split()


@pytest.mark.slow
@pytest.mark.parametrize("setup", [texts.text_classification, causal_hf])
def test_a_run_resumes_without_the_cache_or_the_models_folder(tmp_path, setup):
    overrides = [*setup(tmp_path), *QUIET, "schedule=constant", f"storage.cache_dir={tmp_path}/c"]
    train(tmp_path / "whole", *overrides)
    train(tmp_path / "cut", *overrides, "trainer.max_steps=2")
    for name in ("c", "encoder", "model"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
    train(tmp_path / "cut", *overrides)
    assert tensors(tmp_path / "cut") == tensors(tmp_path / "whole")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("task=language_model model=distilbert", "needs a causal model"),
        ("task=language_model model=hf model.name={encoder}", "needs a causal model"),
        ("task=text_classification model=gpt_tiny", "needs an encoder"),
        ("task=text_classification model=resnet18", "choose another model"),
        ("task=text_classification dataset=text_corpus", "choose dataset=text_table"),
        ("task=text_classification model=hf model.name={encoder}", "dataset.max_length=32"),
        ("task=language_model data=wds_local", "not read from shards"),
        ("task=language_model model.args.heads=3", "even multiple"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(tmp_path, capsys, overrides, message):
    words = overrides.format(encoder=texts.hf_folder(tmp_path)).split()
    assert expkit("train", *words, f"dataset.path={tmp_path}", "run.dry=true") == 2
    assert message in capsys.readouterr().err


def test_a_missing_extra_is_named(monkeypatch, capsys):
    real = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: n != "tokenizers" and real(n, *a)
    )
    assert expkit("train", "experiment=banking77", "run.dry=true") == 2
    assert "pip install 'expkit[text]'" in capsys.readouterr().err


@pytest.mark.parametrize(("size", "count"), [("1b", "1,241,581,568"), ("7b", "6,610,489,344")])
def test_a_dry_run_gives_the_size_of_a_large_model(capsys, size, count):
    assert expkit("train", f"experiment=c4_{size}", "run.dry=true", "hardware=cpu") == 0
    said = capsys.readouterr().out
    assert f"{count} parameters" in said
    assert "estimated memory per device" in said


def test_grouping_a_batch_by_length_changes_no_score(tmp_path):
    run = [
        *texts.text_classification(tmp_path / "data"),
        "trainer.max_steps=2",
        "dataset.val=train.csv",
    ]
    grouped = train(tmp_path / "grouped", *run, "data.eval_batch_size=36")
    plain = train(tmp_path / "plain", *run, "data.eval_batch_size=6")
    assert grouped.metrics["val/samples"] == 36
    assert grouped.metrics == pytest.approx(plain.metrics, abs=1e-5)
