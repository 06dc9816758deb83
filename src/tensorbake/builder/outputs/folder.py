"""Where each of a target's files lies."""

import os
from collections.abc import Iterable

from msgspec import Struct, field

from tensorbake.support.stamps import agree, stamp

MANIFEST = "manifest.jsonl"
SKIPPED = "skipped.jsonl"
CHECKSUMS = "checksums.xxh128"
PROVENANCE = "provenance.json"  # written last and unpublished first: it marks a finished target
DESCRIPTIONS = (MANIFEST, SKIPPED, CHECKSUMS, PROVENANCE)

FORMAT_VERSION = 1  # of all the above, recorded in the provenance
ABSENT = 0  # the stamp of a file that is not there


class Folder(Struct, frozen=True):
    """Maps the names of a target's outputs to paths.

    An output's name is its path within the target's folder, with `/`. The `compat` commands send
    outputs elsewhere: `routes` maps a name's first part to the path that replaces it, and `*` to
    the folder for all other names except the `DESCRIPTIONS`.
    """

    root: str
    routes: dict[str, str] = field(default_factory=dict)

    def path(self, name: str) -> str:
        if self.routes and name not in DESCRIPTIONS:
            first, slash, rest = name.partition("/")
            if first in self.routes:
                return self.routes[first] + slash + rest
            if "*" in self.routes:
                return f"{self.routes['*']}/{name}"
        return f"{self.root}/{name}"

    def absolute_path(self, name: str) -> str:
        return os.path.abspath(self.path(name))

    def stamps(self, names: Iterable[str]) -> list[int]:
        return [stamp_of(self.path(name)) for name in names]

    def altered(self, names: list[str], stamps: list[int]) -> list[str]:
        """The files that have changed or gone since their `stamps` were taken."""
        rows = zip(names, stamps, self.stamps(names), strict=True)
        return [name for name, then, now in rows if now != then and not agree(now, then)]

    @property
    def shown(self) -> str:
        """The place to point the user to."""
        return next(iter(self.routes.values()), self.root)


def stamp_of(path: str) -> int:
    try:
        return stamp(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT


def is_plain_name(name: str) -> bool:
    """Whether a name that was read from disk stays within the target's folder."""
    framed = f"/{name}/"
    return not ("\0" in name or "//" in framed or "/./" in framed or "/../" in framed)


def plain_names(names: set[str]) -> set[str]:
    """The names that pass `is_plain_name`. Nearly always all do, so test them joined first."""
    return names if is_plain_name("/".join(names)) else set(filter(is_plain_name, names))
