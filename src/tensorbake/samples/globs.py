"""Match paths against a glob, in which only `**` crosses folders."""

import functools
import re
from fnmatch import fnmatchcase, translate


class Glob:
    def __init__(self, pattern: str) -> None:
        parts = [part for part in pattern.split("/") if part not in ("", ".")]
        if not parts or pattern.endswith("/") or parts[-1] == "**":
            parts += ["**", "*"]
        self._has_suffix = not parts[-1].endswith("*")
        self._folders = parts[:-1]
        self._name = re.compile(translate(parts[-1]))
        self._progress = functools.cache(self._follow)

    def matches(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return len(self._folders) in self._progress(folder) and bool(self._name.match(name))

    def names_outright(self, path: str) -> bool:
        """Whether the glob spells out the end of this file's name, as `*.avif` does."""
        return self._has_suffix and bool(self._name.match(path.rpartition("/")[2]))

    def enters(self, folder: str) -> bool:
        """Whether the glob could match a file in or below `folder`."""
        return bool(self._progress(folder.rstrip("/")))

    def _follow(self, folder: str) -> set[int]:
        """Each number of leading pattern folders that `folder` can match."""
        parts, reached = self._folders, self._past_stars({0})
        for name in folder.split("/") if folder else ():
            fitting = (n for n in reached if n < len(parts) and fnmatchcase(name, parts[n]))
            reached = self._past_stars({n + (parts[n] != "**") for n in fitting})
        return reached

    def _past_stars(self, reached: set[int]) -> set[int]:
        for place, part in enumerate(self._folders):
            if part == "**" and place in reached:
                reached.add(place + 1)
        return reached
