"""One run, or a sweep. GROUP=OPTION picks from the list below, and section.key=value sets one key.

expkit train strategy=fsdp data=wds_gcs -m
expkit train dataset=image_folder dataset.path=photos model.pretrained=true
expkit train data.workers=0,1,2,4 -m
expkit train model=resnet50 optimizer.lr=0.01 --cfg job"""

import argparse
import textwrap

import yaml

from expkit.commands import HELP_COLUMNS, completion
from expkit.commands.arguments import add_overrides
from expkit.config.composing import Composer, plain_errors, typed
from expkit.config.schema import to_tree
from expkit.config.secrets import conceal
from expkit.errors import InputError

_GROUPS = (
    "task model strategy dataset data storage reading hardware optimizer schedule logger debug "
    "experiment"
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, argparse.SUPPRESS)
    add = parser.add_argument
    add("--multirun", "-m", action="store_true", help="a sweep, with a folder for each job")
    add(
        "--cfg",
        "-c",
        choices=["job", "hydra", "all"],
        metavar="job",
        help="print every key with its value, and run nothing",
    )
    add("--package", "-p", help=argparse.SUPPRESS)
    add("--resolve", "--run", "-r", action="store_true", help=argparse.SUPPRESS)
    add("--config-name", "-cn", help=argparse.SUPPRESS)
    add("--info", "-i", nargs="?", const="all", help=argparse.SUPPRESS)
    add(
        "--shell-completion",
        "-sc",
        action="store_true",
        help='eval "$(expkit train -sc install=bash)"',
    )
    parser.usage = "expkit train [KEY=VALUE ...] [-m] [--cfg job] [--config-dir DIR]"
    plain_help = parser.format_help
    parser.format_help = lambda: plain_help() + _groups_help()  # type: ignore[method-assign]


def run(arguments: argparse.Namespace) -> int:
    action, _, shell = "".join(arguments.overrides).partition("=")
    if arguments.shell_completion and shell == "bash":
        print(completion.for_bash(action), end="")
        return 0
    if arguments.shell_completion and not shell:
        raise InputError('To turn completion on: eval "$(expkit train -sc install=bash)"')
    composer = Composer(arguments.config_dir, arguments.config_name)
    if not (arguments.cfg or arguments.info or arguments.shell_completion):
        from expkit import app

        app.train(composer, arguments.overrides, arguments.multirun)
        return 0
    hydra, name = composer.hydra, composer.config_name
    with plain_errors():
        if arguments.shell_completion:
            hydra.shell_completion(name, arguments.overrides)
            return 0
        overrides = composer.tidy(arguments.overrides)
        if arguments.info:
            hydra.show_info(arguments.info, name, overrides)
        elif arguments.cfg != "job" or arguments.package:
            hydra.show_cfg(name, overrides, arguments.cfg, arguments.package)
        else:
            tree = conceal("", to_tree(typed(composer.compose(overrides))))
            print(yaml.safe_dump(tree, sort_keys=False, allow_unicode=True), end="")
    return 0


def _groups_help() -> str:
    options = Composer().options
    lines = [
        textwrap.fill(
            f"  {group:<12}{' '.join(options(group))}", HELP_COLUMNS, subsequent_indent=" " * 14
        )
        for group in _GROUPS.split()
    ]
    return "\n".join(["\ngroups:", *lines, ""])
