import importlib.metadata
import json

from expkit.runs import provenance
from expkit.runs.provenance import code_digest, record_provenance
from repositories import commit
from running import at
from samples import write_files


def record(folder, *overrides):
    origin = {
        "command": ["expkit", "train", *overrides],
        "overrides": overrides,
        "config_dir": None,
    }
    record_provenance(at(folder), origin, "2 cores", {})
    return at(folder).read_json("provenance.json")


def test_the_whole_repositorys_changes_are_on_record_but_for_files_of_secrets(
    tmp_path, monkeypatch
):
    names = ["top.py", "sub/net.py", "secrets.py", ".env", "sub/secrets.yaml", "credentials.json"]
    commit(tmp_path, dict.fromkeys(names, "old\n") | {".gitignore": "ignored.py"})
    write_files(tmp_path, {name: f"new {name}\n" for name in names})
    others = ["new.py", "sub/new.yaml", "ignored.py", "a.csv", "run/request.yaml"]
    write_files(tmp_path, dict.fromkeys([*others, "env/lib/site-packages/a.py"], "unrecorded"))
    monkeypatch.chdir(tmp_path / "sub")
    git = record(tmp_path / "run")["git"]
    assert len(git["commit"]) == 40
    assert [name for name in names if f"+new {name}" in git["diff"]] == names[:3]
    assert sorted(git["untracked"]) == ["new.py", "sub/new.yaml"]
    assert len(set(git["untracked"].values())) == 1
    assert "unrecorded" not in json.dumps(git)


def test_a_long_diff_is_cut_between_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(commit(tmp_path, {"a.txt": ""}))
    write_files(tmp_path, {"a.txt": "a whole line\n" * 1000})
    monkeypatch.setattr(provenance, "MOST_DIFF_BYTES", 500)
    diff = record(tmp_path / "run")["git"]["diff"]
    assert len(diff) < 510
    assert diff.endswith("+a whole line\n[cut]\n")


def test_each_start_is_kept_even_without_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for seed in range(3):
        latest = record(tmp_path, f"seed={seed}")
    assert latest["git"] is None
    assert latest["command"] == "expkit train seed=2"
    assert [start["overrides"] for start in latest["earlier"]] == [["seed=0"], ["seed=1"]]
    assert latest["packages"]["torch"] == importlib.metadata.version("torch")


def test_the_code_digest_follows_content_and_not_commits(tmp_path, monkeypatch):
    monkeypatch.chdir(commit(tmp_path, {"a.py": "1"}))
    first = code_digest()
    write_files(tmp_path, {"b.py": "2"})
    second = code_digest()
    commit(tmp_path, {"b.py": "2", "notes.txt": "3"})
    assert first != second == code_digest()
