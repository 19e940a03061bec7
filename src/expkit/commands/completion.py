"""Tab completion in bash, behind Hydra's `-sc` flag. Hydra's own knows no subcommands."""

import argparse
import contextlib
import dataclasses
import itertools
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from hydra.core.object_type import ObjectType

from expkit.commands import COMMANDS, parser_of
from expkit.config.composing import Composer, typed
from expkit.config.schema import Config
from expkit.errors import InputError

# $2 is the word's tail after its last `=` or `:`, which is all that bash replaces. Where nothing is
# offered, as for another Python script, bash completes file names.
_INSTALL = r"""
_expkit_complete() {
    COMPREPLY=()
    if [[ ${1##*/} != expkit ]]; then
        ((COMP_CWORD > 1)) && grep -qs 'from expkit.cli import' -- "${COMP_WORDS[1]}" || return 0
    fi
    local line=${COMP_LINE:0:COMP_POINT} offer
    local word=${line##* }
    while read -r offer; do
        [[ $offer == *[=.] ]] || offer+=' '
        COMPREPLY+=("${offer:${#word}-${#2}}")
    done < <(COMP_LINE=$line PYTHON -P -m expkit.cli train -sc query=bash 2>/dev/null)
}
complete -o nospace -o default -F _expkit_complete expkit python python3
"""
_UNINSTALL = "complete -r expkit python python3; unset -f _expkit_complete"


def for_bash(action: str) -> str:
    """What `-sc ACTION=bash` prints."""
    if action == "query":
        return "".join(f"{offer}\n" for offer in offers(os.environ.get("COMP_LINE", "")))
    scripts = {
        "install": _INSTALL.replace("PYTHON", shlex.quote(sys.executable)),
        "uninstall": _UNINSTALL,
    }
    if action not in scripts:
        raise InputError(f"-sc takes install=bash or uninstall=bash, not {action}=bash.")
    return scripts[action].strip() + "\n"


def offers(line: str) -> list[str]:
    """The whole words that the last of `line` may become."""
    before, _, word = line.rpartition(" ")
    words = before.split()
    if words and os.path.basename(words[0]).startswith("python"):
        words = words[1:]
    if words and words[0].endswith(".py"):
        words = ["expkit", "train", *words[1:]]
    return sorted({it for it in _candidates(words[1:], word) if it.startswith(word)})


def _candidates(words: Sequence[str], word: str) -> Sequence[str]:
    if not words:
        return ["--help", "--version"] if word.startswith("-") else list(COMMANDS)
    if words[0] not in COMMANDS:
        return []
    actions = parser_of(words[0])._actions
    flags = {flag: action for action in actions for flag in action.option_strings}
    if words[-1] in flags and flags[words[-1]].nargs != 0:
        return list(flags[words[-1]].choices or [])
    if word.startswith("-"):
        return [it for it in flags if it.startswith("--") and flags[it].help != argparse.SUPPRESS]
    # Where a run's folder or an input may stand, a bare word is more likely a file's name.
    if "--config-dir" not in flags and not set(word) & set(".="):
        return []
    folders = [it for flag, it in itertools.pairwise(words) if flag in ("--config-dir", "-cd")]
    composer = Composer(os.path.expanduser(folders[-1]) if folders else None)
    return _overrides(composer, [it for it in words if "=" in it], word)


def _overrides(composer: Composer, earlier: Sequence[str], word: str) -> list[str]:
    config = Config()
    with contextlib.suppress(InputError):  # the chosen task has keys of its own
        groups = [it for it in earlier if composer.options(it.partition("=")[0])]
        config = typed(composer.compose(composer.tidy(groups)))
    values = dict(_keys(config))
    loader = composer.hydra.config_loader
    for group in loader.get_group_options("", ObjectType.GROUP):
        if not group.startswith(("_", "hydra")):
            values[group] = composer.options(group)
    for group in ("hydra/launcher", "hydra/sweeper"):
        values[group] = composer.options(group)
    if "=" in word:
        done = word[: max(word.find("="), word.rfind(",")) + 1]
        return [done + value for value in values.get(word.partition("=")[0], [])]
    # A section stands for its keys until its name is typed out.
    return [
        f"{key}=" if "." in word or "." not in key else key[: key.find(".") + 1] for key in values
    ]


def _keys(section: Any, prefix: str = "") -> Iterator[tuple[str, Sequence[str]]]:
    """Each key, with the words that it takes."""
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(value := getattr(section, field.name)):
            yield from _keys(value, f"{prefix}{field.name}.")
        else:
            switch = bool in (field.type, *get_args(field.type))
            yield (
                prefix + field.name,
                [*field.metadata.get("words", ()), *["true", "false"] * switch],
            )
