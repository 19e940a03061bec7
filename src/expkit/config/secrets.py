"""Keeps tokens, keys and passwords out of every file and log.

A secret in a config moves to the environment and leaves a reference. Free text is scrubbed.
"""

import os
import re
from typing import Any

HIDDEN = "***"
PREFIX = "EXPKIT_SECRET_"
_SHORTEST = 6  # shorter values, such as "false", would be scrubbed from innocent text

_NAME = (
    r"(?:token|secrets?|password|passwd|passphrase|credentials?|authorization"
    r"|(?:api|access|private|secret|account|signing)[_-]?key|(?<=_)key|(?<=_)pass)"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME}|^key|\.key|^{PREFIX}.*)$", re.IGNORECASE)
_NOT_SECRET = re.compile(r"(?:pad|eos|bos|unk|cls|sep|mask|class|label|sort)_(?:token|key)$", re.I)
_IN_URL = re.compile(
    r"://[^/\s:@]*:(?P<secret>[^/\s]+)(?=@)"
    r"|[?&][\w-]*(?:token|signature|sig|key|secret|password)=(?P<query>[^&\s'\"]+)",
    re.IGNORECASE,
)
_WELL_KNOWN = re.compile(
    r"\b(?P<secret>(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|AIza|ya29\.)[\w.-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16})"
)
_ASSIGNED = re.compile(
    rf"{_NAME}[\"'\]]*[ \t]*[:=][ \t]*[\"']?(?:Bearer )?(?P<secret>[^\s\"',;()]{{{_SHORTEST},}})",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(r"BEGIN [A-Z ]*PRIVATE KEY-+(?P<secret>.*?)(?:-----END|\Z)", re.DOTALL)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.search(name)


def conceal(key: str, value: Any) -> Any:
    """`value` with each secret in it replaced by a reference to an environment variable."""
    if isinstance(value, dict):
        return {name: conceal(f"{key}.{name}".lstrip("."), item) for name, item in value.items()}
    if isinstance(value, list):
        return [conceal(f"{key}.{i}", item) for i, item in enumerate(value)]
    if not isinstance(value, str) or not value or "${" in value:
        return value
    if is_secret_name(key):
        return _reference(key, value)
    for pattern in (_IN_URL, _WELL_KNOWN):
        value = pattern.sub(lambda match: _swap(match, key), value)
    return _replace_known(value, "${{oc.env:{}}}")


def scrub(text: str) -> str:
    """`text` without the environment's secrets, or anything that looks like one."""
    text = _replace_known(text, HIDDEN)
    for pattern in (_PRIVATE_KEY, _IN_URL, _WELL_KNOWN, _ASSIGNED):
        text = pattern.sub(_swap, text)
    return text


def _swap(match: re.Match[str], key: str | None = None) -> str:
    """The match with its secret hidden or, given the key that it stands in, referred to."""
    group = match.lastgroup or 0
    if match[group].startswith("${"):
        return match[0]
    start, stop = (at - match.start() for at in match.span(group))
    stand_in = HIDDEN if key is None else _reference(key, match[group])
    return match[0][:start] + stand_in + match[0][stop:]


def _known() -> dict[str, str]:
    """Variable names by secret value."""
    return {
        value: name
        for name, value in sorted(os.environ.items())
        if is_secret_name(name) and not os.path.isabs(value)  # a key's path is no secret
    }


def _replace_known(text: str, template: str) -> str:
    known = _known()
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, template.format(known[value]))
    return text


def _reference(key: str, secret: str) -> str:
    name = _known().get(secret)
    if name is None:
        name = PREFIX + re.sub(r"\W", "_", key).upper()
        while os.environ.setdefault(name, secret) != secret:  # another job's, or a second in a URL
            name += "_"
    return f"${{oc.env:{name}}}"
