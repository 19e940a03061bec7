"""A module for each command: `configure` declares its arguments, `run` gives its exit code."""

import argparse
import functools
import importlib

# Each is imported only when it is called.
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
HELP_COLUMNS = 100


def parser_of(name: str) -> argparse.ArgumentParser:
    """A command's docstring is what it does, an empty line, and examples."""
    command = importlib.import_module(f"{__name__}.{name}")
    does, _, examples = (command.__doc__ or "").partition("\n\n")
    parser = argparse.ArgumentParser(
        f"expkit {name}",
        description="\n  ".join([f"{does}\n\nexamples:", *examples.splitlines()]),
        formatter_class=functools.partial(
            argparse.RawDescriptionHelpFormatter, width=HELP_COLUMNS, max_help_position=32
        ),
    )
    command.configure(parser)
    parser.set_defaults(run=command.run)
    return parser
