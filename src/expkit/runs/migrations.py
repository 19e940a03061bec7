"""The run folder's format, and how a stored request or config is brought up to today's keys.

A new key needs nothing here: it takes its default, which must be the behaviour of before. To rename
or remove a key, or to move a class or a module that configs name, append a Migration. That raises
the format, so that earlier releases refuse the new folders.
"""

from dataclasses import dataclass, field
from typing import Any

from expkit.config.schema import Tree
from expkit.formats import check_format


@dataclass(frozen=True)
class Migration:
    keys: dict[str, str | None] = field(default_factory=dict)  # old to new; None if it is removed
    targets: dict[str, str] = field(default_factory=dict)  # import paths, old to new

    def applied(self, tree: Tree) -> Tree:
        tree = self._retargeted(tree)
        for old, new in self.keys.items():
            section, name = _place(tree, old)
            if name in section:
                value = section.pop(name)
                if new:
                    section, name = _place(tree, new, make=True)
                    section[name] = value
        return tree

    def _retargeted(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._retargeted(item) for name, item in value.items()}
        return self.targets.get(value, value) if isinstance(value, str) else value


MIGRATIONS: list[Migration] = []  # the first leads from format 1 to 2


def stamped(tree: Tree) -> Tree:
    return {"format": _newest(), **tree}


def migrated(stored: Tree, where: str) -> Tree:
    """A request that was written by hand states no format, and is taken to be of the first."""
    tree = dict(stored)
    stated = check_format(tree.pop("format", 1), where, _newest())
    for migration in MIGRATIONS[stated - 1 :]:
        tree = migration.applied(tree)
    return tree


def _newest() -> int:
    return 1 + len(MIGRATIONS)


def _place(tree: Tree, key: str, make: bool = False) -> tuple[Tree, str]:
    *sections, name = key.split(".")
    for section in sections:
        tree = tree.setdefault(section, {}) if make else tree.get(section) or {}
    return tree, name
