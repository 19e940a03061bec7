"""Keeps tokens, keys and passwords out of every file and log.

A secret in a config moves to the environment and leaves a reference. Free text is scrubbed.
No pattern here reads a stretch of text again from a later start, so long lines take linear time.
"""

import functools
import json
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

HIDDEN = "***"
PREFIX = "EXPKIT_SECRET_"
_SHORTEST = 6  # shorter values, such as "false", would be scrubbed from innocent text

_CLEAR = (
    r"token|secrets?|password|passwd|passphrase|credentials?|authorization"
    r"|(?:api|access|private|secret|account|signing)[_-]?key"
)
_CLEAR_NAME = re.compile(rf"(?:{_CLEAR}|^{PREFIX}.*)$", re.I)
_VAGUE_NAME = re.compile(r"(?:^|[._])(?:key|pass)$", re.I)  # WANDB_KEY, but also image_key
_NOT_SECRET = re.compile(
    r"(?<![a-z])(?:pad|eos|bos|unk|cls|sep|mask|class|label|sort|per)[_ ](?:token|key)$", re.I
)
_WORDS = re.compile(r"[a-z]{1,12}(?:[_./][a-z]{1,12})*")
_CODE = re.compile(r"[A-Za-z_]+(?:\.[A-Za-z_]+)+|-?\d+\.\d+\S{0,4}|\*+|[A-Z][a-z]+Str")
_RANDOM = re.compile(r"[A-Za-z0-9]{16}|[A-Z]")
_BRACED = re.compile(r"(\$\{[^{}]*(?:\{[^{}]*}[^{}]*)*})")
_INTERPOLATION = re.compile(r"\$\{[\w.]+[:}]")
_HYDRA_LITERAL = re.compile(r"[\[{]+[\w-]+:")
_REFERENCE = r"\$\{oc\.env:\w+\}"

# In each, the last group that matches is the secret.
_PRIVATE_KEY = re.compile(
    r"BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?P<pem>(?:(?!-----)[\w\s+/=\\\"',:-]){32,}+)"
)
_IN_URL = re.compile(
    r"://[^/\s:@]*+:(?P<password>[^/\s\"]+)(?=@)"
    r"|[?&][\w-]*(?:token|signature|sig|key|secret|password)=(?P<query>[^&\s'\"]+)",
    re.I,
)
_WELL_KNOWN = re.compile(
    r"\b(?P<token>(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|AIza)[\w-]{20,}"
    r"|(?:ya29\.|eyJ)[\w.-]{20,}|(?:AKIA|ASIA)[A-Z0-9]{16})"
)
_ASSIGNED = re.compile(
    rf"(?:(?P<name>{_CLEAR}|_key|_pass)[\"'\]]{{0,2}}(?:: str)?[ \t]*+[:=](?!=)[ \t]*+"
    rf"|--(?:[a-z]{{1,12}}-)?(?P<flag>{_CLEAR}) )"
    rf"(?:(?P<quote>[\"'])(?P<quoted>(?:(?!(?P=quote))[^\n]){{{_SHORTEST},200}}+)(?=(?P=quote))"
    r"|[\"']?(?:(?:Bearer|Basic|Token) )?+(?![\w.]*+[(\[])"
    rf"(?P<bare>[^\s\"'`,;(){{}}]{{{_SHORTEST},}}+)(?!\{{))",
    re.I,
)


def is_secret(name: str, value: str) -> bool:
    """Whether a config key or an environment variable of this name and value is a secret."""
    if not value or _NOT_SECRET.search(name):
        return False
    vague = _VAGUE_NAME.search(name) and (name[-1].isupper() or not _WORDS.fullmatch(value))
    named = bool(vague or _CLEAR_NAME.search(name))
    return named and not (os.path.isabs(value) and os.path.exists(value))  # a key's path is none


def conceal(key: str, value: Any) -> Any:
    """`value` with each secret in it replaced by a reference to an environment variable."""
    if isinstance(value, dict):
        return {name: conceal(f"{key}.{name}".lstrip("."), item) for name, item in value.items()}
    if isinstance(value, list):
        return [conceal(f"{key}.{i}", item) for i, item in enumerate(value)]
    if isinstance(value, int) and len(str(value)) >= _SHORTEST and is_secret(key, str(value)):
        return f"${{oc.decode:{_reference(key, str(value))}}}"
    if not isinstance(value, str):
        return value
    if _INTERPOLATION.search(value):  # a secret may stand beside a reference
        pieces = _BRACED.split(value)
        if len(pieces) > 1 and not is_secret(key, "".join(pieces[::2])):
            pieces[::2] = [conceal(key, piece) for piece in pieces[::2]]
        return "".join(pieces)
    if is_secret(key, value):
        return _reference(key, value)
    # The items of an override's mapping are concealed by name, once it is parsed.
    assigned = [] if _HYDRA_LITERAL.match(value) else [_ASSIGNED]
    for pattern in (_PRIVATE_KEY, _IN_URL, _WELL_KNOWN, *assigned):
        value = _replace(pattern, value, functools.partial(_reference, key))
    names, pattern, _ = _known(_environment())
    return pattern.sub(lambda it: f"${{oc.env:{names[it[0]]}}}" if it.lastgroup else it[0], value)


def scrub(text: str) -> str:
    """`text` without the environment's secrets, or anything that looks like one."""
    text = _known(_environment())[2].sub(lambda it: HIDDEN if it.lastgroup else it[0], text)
    for pattern in (_PRIVATE_KEY, _IN_URL, _WELL_KNOWN, _ASSIGNED):
        text = _replace(pattern, text, lambda _: HIDDEN)
    return text


def _replace(pattern: re.Pattern[str], text: str, stand_in: Callable[[str], str]) -> str:
    def swap(match: re.Match[str]) -> str:
        if _is_innocent(match):
            return match[0]
        group = match.lastgroup or 0
        return match[0][: match.start(group) - match.start()] + stand_in(match[group])

    return pattern.sub(swap, text)


def holds_token(text: str) -> bool:
    return any(not _is_innocent(match) for match in _WELL_KNOWN.finditer(text))


def _is_innocent(match: re.Match[str]) -> bool:
    kind = match.lastgroup or 0
    value = match[kind]
    if _INTERPOLATION.search(value):
        return True
    if kind == "token":  # as in hf_pretrained_model_name
        return not _RANDOM.search(value)
    if kind not in ("quoted", "bare"):
        return False
    end = match.end("name" if match["name"] else "flag")
    name = match.string[max(0, end - 16) : end]
    if kind == "bare":
        a_word = name.endswith("token") and _WORDS.fullmatch(value)  # of a tokenizer or a parser
        a_variable = _WORDS.fullmatch(value.lower()) and _CLEAR_NAME.search(value)
        if a_word or _CODE.fullmatch(value) or (a_variable and value.lower() in name.lower()):
            return True
    return not is_secret(name, value)


def _environment() -> tuple[tuple[str, str], ...]:
    """The user's own variables come last, so that references prefer them."""
    return tuple(sorted(os.environ.items(), key=lambda it: (not it[0].startswith(PREFIX), it)))


@functools.lru_cache(maxsize=1)
def _known(
    environment: tuple[tuple[str, str], ...],
) -> tuple[dict[str, str], re.Pattern[str], re.Pattern[str]]:
    """Variable names by secret; a pattern of the secrets; one of all ways to print them."""
    names = {value: name for name, value in environment if is_secret(name, value)}
    printed = {it[it.lastgroup or 0] for _, value in environment for it in _IN_URL.finditer(value)}
    for value in names:
        printed |= {
            value,
            repr(value)[1:-1],
            json.dumps(value)[1:-1],
            quote(os.fsencode(value), ""),
        }
        printed |= {line.strip() for line in value.splitlines() if len(line) >= 16}
    return names, _any_of(set(names)), _any_of(printed)


def _any_of(secrets: set[str]) -> re.Pattern[str]:
    """It also matches references, outside its group, so that they stay whole."""
    longest_first = sorted((it for it in secrets if len(it) >= _SHORTEST), key=len, reverse=True)
    return re.compile(
        f"{_REFERENCE}|(?P<known>{'|'.join(map(re.escape, longest_first)) or '(?!)'})"
    )


def _reference(key: str, secret: str) -> str:
    environment = _environment()
    name = _known(environment)[0].get(secret)
    if name is None:
        name = PREFIX + re.sub(r"\W", "_", key).upper()
        while os.environ.setdefault(name, secret) != secret:  # another job's, or a second in a URL
            name += "_"
    if name.startswith(PREFIX) and len(secret) >= _SHORTEST:  # it may have come through oc.env
        name = {value: holder for holder, value in environment}.get(secret, name)
    return f"${{oc.env:{name}}}"
