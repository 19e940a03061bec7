import os
import pty
import select
import subprocess
from pathlib import Path

import pytest

from expkit.commands.completion import offers
from needs import need_program
from running import EXPKIT
from samples import write_files

TRAIN = Path(__file__).parents[2] / "train.py"
OFFERS = {
    "expkit re": "report reproduce resume",
    "expkit train dat": "data. data= dataset. dataset=",
    "python3.11 ../train.py -m seed=1,2 strategy=d": "strategy=ddp strategy=dp",
    "./train.py hydra/sweeper=b": "hydra/sweeper=basic hydra/sweeper=blocks",
    "expkit train model.pretrained=": "model.pretrained=false model.pretrained=true",
    "expkit train task.label_": "task.label_smoothing=",
    "expkit train task=supervised task.l": "task.loss=",
    "expkit train strategy=fdsp see": "seed=",
    "expkit export run --format ": "onnx safetensors",
    "expkit resume run trainer.max_e": "trainer.max_epochs=",
    "expkit predict run dat": "",
    "expkit train --config-dir ": "",
    "expkit nothing ": "",
}


@pytest.mark.parametrize(("line", "expected"), OFFERS.items(), ids=list(OFFERS))
def test_what_is_offered(line, expected):
    assert offers(line) == expected.split()


def test_a_config_dir_adds_its_options(tmp_path):
    write_files(tmp_path, {"experiment/mine.yaml": ""})
    assert offers(f"expkit train -cd {tmp_path} experiment=mi") == ["experiment=mine"]


def read_until(terminal, mark):
    text = ""
    while mark not in text:
        assert select.select([terminal], [], [], 120)[0], text
        text += os.read(terminal, 4096).decode()
    return text


def test_tab_completes_in_a_real_bash(tmp_path):
    need_program("bash")
    write_files(tmp_path, {"train.py": TRAIN.read_text(), "other.py": "", "strange/a": ""})
    completed = {
        "expkit expo\t": "expkit export ",
        "expkit train strategy=ddp,f\tdata.wor\t": "expkit train strategy=ddp,fsdp data.workers=",
        "python train.py dataset.path=str\t": "python train.py dataset.path=strange/",
        "python train.py model=sm\t": "python train.py model=small_cnn ",
        "python other.py stra\t": "python other.py strange/",
    }
    path = f"{Path(EXPKIT).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "TERM": "dumb", "HOME": str(tmp_path), "INPUTRC": os.devnull}
    terminal, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    words = ["bash", "--norc", "-i"]
    with subprocess.Popen(words, cwd=tmp_path, env=env, start_new_session=True, **streams) as bash:
        try:
            # Ctrl-T shows the line as it stands, and empties it.
            show = """bind -x '"\\C-t": printf "<%s>\\n" "$READLINE_LINE"; READLINE_LINE='"""
            install = 'eval "$(python train.py -sc install=bash)"'
            os.write(terminal, f"{install}; {show}; PS1=$((6 * 7))%\n".encode())
            read_until(terminal, "42%")
            for typed, line in completed.items():
                os.write(terminal, f"{typed}\x14".encode())
                assert f"<{line}>" in read_until(terminal, ">\r\n42%")
        finally:
            bash.kill()
            os.close(terminal)
            os.close(theirs)
