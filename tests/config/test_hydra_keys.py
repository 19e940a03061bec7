import os
import shlex

import pytest
from hydra.experimental.callback import Callback

import expkit
from expkit import InputError
from expkit.config.composing import Composer


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("hydra.job.chdir=true", "run.dir"),
        ("+hydra.job.env_set.A=b", "hardware.env.NAME=VALUE"),
        ("hydra.job.env_copy=[PATH]", "oc.env"),
        ("hydra.sweep.subdir=x", "numbered"),
        ("hydra.output_subdir=x", "request.yaml"),
        ("hydra/sweeper=basic hydra/launcher=basic run.dry=true", "would start the jobs"),
        ("hydra.verbose=true", "logs/"),
        ("hydra.searchpath=[pkg://expkit]", "--config-dir"),
        ("experiment=workers hydra/sweeper=basic sweep.blocks=[{seed:[1]}]", "sweeper=blocks"),
        ("+hydra.callbacks.a._target_=absent.Hook", "names a class"),
        (
            "+hydra.callbacks.a._target_=hydra.experimental.callbacks.LogJobReturnCallback",
            "never calls on_job_end",
        ),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(words, remedy):
    with pytest.raises(InputError, match=remedy):
        Composer().config(shlex.split(words))


def test_hydras_resolver_reads_the_jobs_own_config():
    where = [
        "storage.local_dir=${hydra:runtime.cwd}/a",
        "+hardware.labels.m=${hydra:runtime.choices.model}",
    ]
    config = Composer().config([*where, "model=small_cnn", "hydra.job.chdir=false"])
    assert config.storage.local_dir == f"{os.getcwd()}/a"
    assert config.hardware.labels == {"m": "small_cnn"}
    with pytest.raises(InputError, match=r"hydra\.runtime\.output_dir"):
        Composer().config(["storage.local_dir=${hydra:runtime.output_dir}"])


@pytest.mark.parametrize(
    ("words", "folder"),
    [("", "one"), ("-m", "many/0"), ("hydra.mode=MULTIRUN", "many/0"), ("run.dir=ours", "ours")],
)
def test_hydras_folders_stand_in_for_run_dir(words, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    expkit.train(["hydra.run.dir=one", "hydra.sweep.dir=many", "run.dry=true", *words.split()])
    assert f"{tmp_path / folder} would run" in capsys.readouterr().out


def test_a_dry_search_shows_its_first_trials_and_ends(tmp_path, capsys):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_jobs=2", "optimizer.lr=interval(0.01,0.1)"]
    assert expkit.train([*search, "run.dry=true", f"run.dir={tmp_path}"]) == []
    assert capsys.readouterr().out.count("would run") == 2
    assert not list(tmp_path.iterdir())


def test_a_callback_hears_a_command_begin_and_end(tmp_path, monkeypatch):
    heard = []

    class Listener(Callback):
        def on_multirun_start(self, config, **_):
            heard.append("start")

        def on_multirun_end(self, config, **_):
            heard.append("end")

    monkeypatch.setattr(expkit, "Listener", Listener, raising=False)
    expkit.train(
        ["+hydra.callbacks.a._target_=expkit.Listener", "run.dry=true", f"run.dir={tmp_path}"]
    )
    assert heard == ["start", "end"]
