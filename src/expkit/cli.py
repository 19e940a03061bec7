"""The `expkit` command."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence

from expkit.commands import COMMANDS, parser_of
from expkit.config.secrets import scrub
from expkit.errors import ExpkitError, InputError, explain, suggest

_HELP = """\
usage: expkit COMMAND ...

{commands}

examples:
  expkit train dataset=image_folder dataset.path=photos model.pretrained=true run.dir=first
  expkit predict first new_photos/
  expkit train strategy=ddp,fsdp data=wds_gcs -m

`expkit COMMAND --help` says more. For tab completion: eval "$(expkit train -sc install=bash)\""""


def main(words: Sequence[str] | None = None) -> int:
    return exit_code_of(lambda: _dispatch(sys.argv[1:] if words is None else words))


def exit_code_of(program: Callable[[], int | None]) -> int:
    """Runs it, and turns a failure that is no fault in the code into a message."""
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"google\.")  # Python's age
    try:
        return program() or 0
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
        listed = "\n".join(f"  {name:<11}{does}" for name, does in COMMANDS.items())
        print(_HELP.format(commands=listed))
        return 0
    if words[0] == "--version":
        from importlib.metadata import version

        print(f"expkit {version('expkit')}")
        return 0
    if "=" in words[0]:
        raise InputError("Overrides come after a command, as in `expkit train KEY=VALUE`.")
    if words[0] not in COMMANDS:
        raise InputError(f"There is no command {words[0]}. {suggest(words[0], COMMANDS)}")
    arguments = parser_of(words[0]).parse_intermixed_args(words[1:])
    return arguments.run(arguments)


if __name__ == "__main__":
    sys.exit(main())
