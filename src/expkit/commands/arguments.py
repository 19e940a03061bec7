"""What several commands take: overrides, and a run's folder."""

import argparse
import os
import re
from collections.abc import Sequence

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.runs.folder import RunFolder
from expkit.runs.lease import catch_up
from expkit.runs.standing import refuse_newer


def add_overrides(parser: argparse.ArgumentParser, about: str = "as for `expkit train`") -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=about)
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help="a folder of your own configs")


def add_folder(
    parser: argparse.ArgumentParser, overrides: str = "storage.endpoint, for a bucket"
) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's or a sweep's folder, local or gs://")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=overrides)


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words that are no overrides, and those that are. A file may be named like one."""
    overrides = [it for it in words if re.match(r"\+*[\w.]+=", it) and not os.path.exists(it)]
    return [word for word in words if word not in overrides], overrides


def folder_at(location: str, overrides: Sequence[str]) -> RunFolder:
    given = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    storage = StorageConfig(
        endpoint=given.get("storage.endpoint", "").strip("'\"") or None,
        anonymous=given.get("storage.anonymous", "").lower() == "true",
    )
    folder = RunFolder.at(location, storage)
    if not folder.names():
        raise InputError(f"{folder.url} does not exist, or is empty.")
    refuse_newer(folder)
    catch_up(folder)
    return folder
