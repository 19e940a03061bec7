"""A machine's start-up script: startup.sh, below the values that it needs."""

import re
import shlex
import sys
from pathlib import Path
from urllib.parse import quote

from expkit.config.cloud import script_of
from expkit.config.schema import Config
from expkit.config.secrets import conceal
from expkit.errors import InputError
from expkit.storage import places
from expkit_launchers.cloud.service import Rental, Service

MOST_BYTES = 256 << 10  # of a metadata value
METADATA = "http://metadata.google.internal"
REFERENCE = re.compile(r"\$\{oc\.env:(\w+)\}")
_HEAD = (
    "#!/bin/bash\n"
    "# The values are quoted on purpose, so that whatever they hold stays text.\n"
    "# shellcheck disable=SC1003,SC1112,SC2016,SC2088\n"
)


def startup_script(
    configs: list[Config],
    service: Service,
    rental: Rental,
    *,
    place: str,
    jobs: list[str],
    code: str,
    deadline: float,
) -> str:
    hardware, storage = configs[0].hardware, configs[0].storage
    code_folder, _, code_name = code.rpartition("/")
    secrets = f"{service.address('secretmanager')}/v1"
    endpoint = places.endpoint(storage)
    values: dict[str, object] = {
        "NAME": rental.name,
        "NODES": rental.nodes,
        "RANK_KEY": service.rank_key,
        "PEERS_KEY": service.peers_key,
        "DEADLINE": round(deadline),
        "EXPIRY": round(deadline + 60 * hardware.grace_min),
        "METADATA": hardware.endpoint or METADATA,
        "STORAGE": endpoint,
        "DELETE": service.delete_urls(rental),
        "ROOT": hardware.root,
        "PLACE": _encoded(place),
        "PLACE_URL": place,
        "JOBS": [_encoded(job) for job in jobs],
        "CODE_FOLDER": _encoded(code_folder),
        "CODE": code_name,
        "PYTHON": hardware.python or "",
        "PYTHON_VERSION": "{}.{}".format(*sys.version_info),
        "GCSFUSE": "yes" * any(_mounts(config) for config in configs),
        "OVERRIDES": [f"storage.endpoint={endpoint}"] * (endpoint != places.GOOGLE),
        "SECRETS": [f"{name}={secrets}/{path}:access" for name, path in secrets_of(configs[0])],
        "ENVIRONMENT": _environment(configs[0]),
        "SETUP": without_secrets(script_of(hardware.setup)),
    }
    lines = "".join(f"{name}={_quoted(value)}\n" for name, value in values.items())
    script = f"{_HEAD}{lines}\n{Path(__file__).with_name('startup.sh').read_text()}"
    if len(script.encode()) > MOST_BYTES:
        raise InputError(
            "The start-up script would be over Google's 256 KiB; "
            "move hardware.setup into a file, or put fewer jobs on one machine."
        )
    return script


def secrets_of(config: Config) -> list[tuple[str, str]]:
    """Each variable, with the path of its secret's version."""
    found = []
    for entry in config.hardware.secret_manager:
        match = re.fullmatch(
            r"([A-Za-z_]\w*)(?:@(projects/[\w:.-]+/secrets/)?([\w-]+)(/versions/[\w-]+)?)?",
            entry,
            re.ASCII,
        )
        if not match:
            raise InputError(
                "hardware.secret_manager takes VARIABLE or VARIABLE@SECRET, where SECRET is a "
                "name or projects/P/secrets/NAME, as in [HF_TOKEN@hub]."
            )
        variable, folder, name, version = match.groups()
        folder = folder or f"projects/{config.hardware.project}/secrets/"
        found.append((variable, f"{folder}{name or variable}{version or '/versions/latest'}"))
    return found


def without_secrets(commands: str) -> str:
    """Each becomes its shell variable. In pieces, since `${` here is the shell's, not ours."""
    concealed = "${".join(conceal("hardware.setup", piece) for piece in commands.split("${"))
    return REFERENCE.sub(r"${\1}", concealed)


def _mounts(config: Config) -> bool:
    return config.storage.name == "gcsfuse" and not config.storage.gcsfuse_mount


def _environment(config: Config) -> list[str]:
    """For `hardware.setup`. Secrets are left out: it has them under their variables' names."""
    concealed = conceal("hardware.env", config.hardware.env)
    return [f"{name}={it}" for name, it in concealed.items() if not REFERENCE.search(str(it))]


def _encoded(folder: str) -> str:
    bucket, _, prefix = folder.removeprefix("gs://").partition("/")
    return f"{bucket}/{quote(prefix and f'{prefix}/', safe='')}"


def _quoted(value: object) -> str:
    if isinstance(value, list):
        return f"({' '.join(map(_quoted, value))})"
    text = shlex.quote(str(value))
    return text if text.startswith("'") else f"'{text}'"
