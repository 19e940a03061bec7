"""The `expkit` command."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from expkit.config.secrets import scrub
from expkit.errors import ExpkitError, InputError, explain, suggest

# Each is a module of expkit.commands, imported only when it is called.
COMMANDS = {
    "train": "one run, or a sweep",
    "resume": "continue a run or a sweep",
    "reproduce": "run it again from its record, and compare",
    "shard": "pack a data set's files into tar shards",
    "prepare": "index a data set ahead of time",
    "evaluate": "score a checkpoint",
    "predict": "label new inputs",
    "export": "write plain weights",
    "report": "compare runs, in the terminal and in report.html",
    "status": "say how a run or a sweep stands",
    "logs": "print a run's log",
    "stop": "make a run save and end",
    "gc": "find cloud machines that are left over, and delete them",
    "doctor": "check ranks, storage and versions before a costly run",
}


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    try:
        return _dispatch(words)
    except ExpkitError as error:
        print(scrub(explain(error)), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(scrub(f"Error: {error}"), file=sys.stderr)
        return 1


def _dispatch(words: Sequence[str]) -> int:
    if not words or words[0] in ("-h", "--help"):
        listed = "".join(f"  {name:<11}{does}\n" for name, does in COMMANDS.items())
        print(f"usage: expkit COMMAND ...\n\n{listed}\n`expkit COMMAND --help` says more.")
        return 0
    if words[0] == "--version":
        from importlib.metadata import version

        print(f"expkit {version('expkit')}")
        return 0
    if words[0] not in COMMANDS:
        raise InputError(f"There is no command {words[0]}. {suggest(words[0], COMMANDS)}")
    command = importlib.import_module(f"expkit.commands.{words[0]}")
    parser = argparse.ArgumentParser(
        f"expkit {words[0]}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.configure(parser)
    return command.run(parser.parse_intermixed_args(words[1:]))
