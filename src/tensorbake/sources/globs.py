"""Match paths against a glob, in which only `**` crosses folders."""

import functools
import re
from fnmatch import fnmatchcase, translate


class Glob:
    def __init__(self, pattern: str) -> None:
        parts = [part for part in pattern.split("/") if part not in ("", ".")]
        if not parts or pattern.endswith("/") or parts[-1] == "**":
            parts += ["**", "*"]
        self.folders = parts[:-1]
        self._name = re.compile(translate(parts[-1]))
        self._matches_folder = functools.cache(self._match_folder)

    def matches(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return self._matches_folder(folder) and bool(self._name.match(name))

    def _match_folder(self, folder: str) -> bool:
        names = folder.split("/") if folder else []
        reached = {0}  # how many of the names the parts so far can stand for
        for part in self.folders:
            if part == "**" and reached:
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], part)}
        return len(names) in reached
