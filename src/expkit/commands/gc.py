"""List the cloud machines that expkit has left over, and delete them. Live jobs are spared.

expkit gc hardware.project=PROJECT
expkit gc hardware.project=PROJECT hardware.zone=us-central2-b --yes"""

import argparse
import sys

from expkit.commands.arguments import add_overrides
from expkit.config.composing import Composer
from expkit.errors import InputError
from expkit_launchers.cloud.sweeping import Survey


def configure(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser)
    parser.add_argument("--yes", "-y", action="store_true", help="delete without asking")


def run(arguments: argparse.Namespace) -> int:
    config = Composer(arguments.config_dir).config(arguments.overrides)
    if not config.hardware.project:
        raise InputError("Say where to look, as in `expkit gc hardware.project=PROJECT`.")
    survey = Survey(config.hardware, config.storage)
    for line in survey.lines():
        print(line)
    count = len(survey.left_over)
    if not count:
        print("Nothing is left over" + " in what could be listed" * bool(survey.failures) + ".")
    elif arguments.yes or _confirmed(count):
        survey.delete(print)
    else:
        print("Nothing was deleted; add --yes to delete what is left over.")
    for failure in survey.failures:
        print(f"Error: {failure}", file=sys.stderr)
    return int(bool(survey.failures))


def _confirmed(count: int) -> bool:
    try:
        return input(f"Delete the {count} left over? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False
