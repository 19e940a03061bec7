"""A rented host, played by the real start-up script in a folder of its own."""

import contextlib
import os
import re
import secrets
import shlex
import shutil
import subprocess
import threading

import psutil

from needs import need_program

# Python's guard doesn't reach curl, so the script's curl is this, which only calls loopback.
_CURL = """#!/bin/bash
for word; do
    if [[ $word == *://* && $word != http://127.0.0.1:* ]]; then
        echo "curl $word" >>"$FAKE_REFUSED"
        exit 7
    fi
done
exec {curl} --disable --noproxy '*' --header "X-Host: $FAKE_HOST" "$@"
"""
_REFUSED = """#!/bin/bash
echo "${0##*/} $*" | tee -a "$FAKE_REFUSED"
exit 100
"""
_CHANGING = "python3 pip apt-get sudo systemctl shutdown poweroff reboot docker gcloud"


def make_tools(folder):
    """What the hosts find first on their PATH, so that none can change this machine."""
    need_program("curl")
    folder.mkdir()
    texts = dict.fromkeys(_CHANGING.split(), _REFUSED)
    texts["curl"] = _CURL.replace("{curl}", shutil.which("curl"))
    for name, text in texts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def check_script(script, folder):
    values = dict(re.findall(r"^(METADATA|STORAGE|DELETE|SECRETS|ROOT)=(.*)", script, re.M))
    if not shlex.split(values.pop("ROOT"))[0].startswith(f"{folder}/"):
        raise ValueError("the script's root is outside the test's folder")
    urls = re.findall(r"\w+://[^/']*", " ".join(values.values()))
    if len(urls) < 3 or not all(url.startswith("http://127.0.0.1:") for url in urls):
        raise ValueError(f"the script would reach {urls}")


class Host:
    def __init__(self, name, rank, script, folder):
        check_script(script, folder)
        self.name, self.rank, self.preempted = name, rank, False
        self.token, self.home, self._folder = secrets.token_hex(8), folder / name, folder
        self.home.mkdir()
        (self.home / "startup").write_text(script)

    def boot(self):
        kept = ("PYTHONPATH", "NO_GCE_CHECK", "HF_HUB_OFFLINE", "GCSFS_NO_TELEMETRY", "LANG")
        env = {name: os.environ[name] for name in kept if name in os.environ}
        env |= {
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "PATH": f"{self._folder / 'tools'}:/usr/bin:/bin",
            "HOME": str(self.home),
            "FAKE_HOST": self.token,
            "FAKE_REFUSED": str(self._folder / "refused.txt"),
        }
        with (self.home / "console.log").open("ab") as console:
            process = subprocess.Popen(
                ["bash", "startup"],
                cwd=self.home,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()
        self.script = process

    def processes(self):
        """Those that descend from its script, wherever they have been reparented."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("FAKE_HOST") == self.token:
                    found += [process, *process.children(recursive=True)]
        return found

    def power_off(self):
        while processes := self.processes():
            for act in (
                psutil.Process.suspend,
                psutil.Process.kill,
            ):  # so that none sees another go
                for process in processes:
                    with contextlib.suppress(psutil.Error):
                        act(process)
