"""Import a user's function from the very source that was surveyed."""

import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tensorbake.recipes.user_code.imports import home_of
from tensorbake.support.digests import digest


class _FromSource(importlib.machinery.SourceFileLoader):
    """Python trusts a `.pyc` file if its source has kept its size and its mtime to the second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Gives the user's files, and no others, to `_FromSource`."""

    def __init__(self) -> None:
        self.files: set[str] = set()
        self.module_names: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.rpartition(".")[2] not in self.module_names:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        origin = spec.origin if spec else None
        if not (spec and origin and origin.endswith(".py")):
            return None
        if os.path.realpath(origin) not in self.files:
            return None
        spec.loader = _FromSource(name, origin)
        return spec

    def add(self, files: Collection[str]) -> None:
        self.files.update(files)
        paths = map(Path, self.files)
        self.module_names = {p.parent.name if p.stem == "__init__" else p.stem for p in paths}


_finder = _Finder()


def load_function(function: str, files: Collection[str]) -> Any:
    """Raises whatever the user's module raises. `files` are its surveyed sources."""
    _finder.add(files)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    file, folders = home_of(function)
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    name, _, attributes = function.rpartition(":")
    # A script that parses its flags when it is imported must not see those of our job.
    arguments, sys.argv = sys.argv, [name]
    try:
        module = _load_file(file) if file else importlib.import_module(name)
    finally:
        sys.argv = arguments
    return functools.reduce(getattr, attributes.split("."), module)


def _load_file(file: Path) -> ModuleType:
    name = f"{file.stem}_{digest(os.fsencode(file) + file.read_bytes())[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(
            name, file, loader=_FromSource(name, str(file))
        )
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
