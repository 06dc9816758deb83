"""Find the files and libraries behind a function by reading its source. Nothing is imported."""

import ast
import importlib.machinery
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tensorbake.errors import UserError
from tensorbake.support.digests import file_digest
from tensorbake.user_code.libraries import is_installed, library_versions
from tensorbake.user_code.reads import Read, stamp_at

LEVELS_UP = 3  # how far above a file a computed `sys.path` entry is looked for
NOT_SOURCES = ("__pycache__", ".git")


class Code(NamedTuple):
    """The files and libraries that a function depends on, as far as its source code shows."""

    files: dict[str, str]  # each file's digest, by its real path
    libraries: dict[str, str]  # each library's version
    named: list[tuple[str, str]]  # each file's portable name and digest
    reads: list[Read]  # the files' stamps when they were scanned
    imported: set[str]  # the top-level names of the imported modules
    local: set[str]  # the names in `imported` that are not installed libraries

    @property
    def identity(self) -> object:
        """The code's part of a cache key. It has no absolute path, so a project can be moved."""
        return self.named, self.libraries


def home_of(function: str) -> tuple[Path | None, list[str]]:
    """The function's file, if it names one, and the folders that go before `sys.path`."""
    module = function.rpartition(":")[0]
    if not module.endswith(".py"):
        return None, [os.getcwd()]
    file = Path(module).expanduser().absolute()
    if not file.is_file():
        raise UserError(f"{file} does not exist (`function: {function}`)")
    return file, [str(file.parent), os.getcwd()]


def survey(function: str | None, depends: tuple[str, ...]) -> Code:
    """Scan `function` and `depends` for imports. If `function` is None, scan only `depends`."""
    file, folders = home_of(function) if function else (None, [os.getcwd()])
    surveyor = _ImportScanner(folders)
    if file:
        surveyor.add_file(file)
    elif function:
        surveyor.add_module(function.rpartition(":")[0], always_read=True)
    listed = []  # A function's result may depend on the file names within a `depends` folder.
    for name in depends:
        path = Path(name).expanduser()
        if not path.exists():
            owner = function or "the runner"
            raise UserError(f"{path.absolute()} does not exist (in the `depends` of {owner})")
        for found in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if found.is_file() and not set(found.parts).intersection(NOT_SOURCES):
                surveyor.add_file(found.absolute())
                listed.append((str(found.relative_to(path)), surveyor.as_found[found.absolute()]))
    surveyor.finish()
    libraries = library_versions(surveyor.top_names, surveyor.search_path)
    names = _shortest_names(surveyor.as_found)
    if file and (own := names[0][0]) != file.name:
        listed.append((own, "function"))  # Record which of the files with this name is the script.
    named = sorted(names) + listed
    return Code(
        surveyor.files, libraries, named, surveyor.reads, surveyor.top_names, surveyor.local
    )


def _shortest_names(digests: dict[Path, str]) -> list[tuple[str, str]]:
    """Name each file with just enough folders to tell `day/lut.py` from `night/lut.py`."""
    tails = {path: [path.parts[-n:] for n in range(1, len(path.parts) + 1)] for path in digests}
    uses = Counter(tail for own in tails.values() for tail in own)
    return [
        ("/".join(next(tail for tail in tails[path] if uses[tail] == 1)), digest)
        for path, digest in digests.items()
    ]


class _ImportScanner:
    """Follows every import, even one that never runs: a needless rebuild beats a stale output."""

    def __init__(self, folders: list[str]) -> None:
        self.search_path = [*folders, *sys.path]
        self.files: dict[str, str] = {}
        self.as_found: dict[Path, str] = {}  # the same digests, with links not followed
        self.reads: list[Read] = []
        self.top_names: set[str] = set()
        self.local: set[str] = set()
        self._wanted: set[str] = set()
        self._unread: list[Path] = []

    def add_file(self, path: Path) -> None:
        if (real := os.path.realpath(path)) not in self.files:
            name = os.fsencode(path.absolute())
            self.reads.append(Read(name, stamp_at(name)))
            self.files[real] = file_digest(real)
            if path.suffix == ".py":
                self._unread.append(path)
        self.as_found[path.absolute()] = self.files[real]

    def add_module(self, name: str, always_read: bool = False) -> None:
        self._wanted.add(name)
        top = name.partition(".")[0]
        for origin in _origins(name.split("."), self.search_path):
            if not is_installed(origin):
                self.local.add(top)
            if always_read or not is_installed(origin):
                self.add_file(Path(origin))
        if top not in sys.stdlib_module_names:
            self.top_names.add(top)

    def finish(self) -> None:
        while self._unread:
            self._read(self._unread.pop())

    def _read(self, path: Path) -> None:
        try:
            nodes = list(ast.walk(ast.parse(path.read_bytes(), str(path))))
        except (SyntaxError, ValueError, RecursionError):
            return  # The job's own Python reports this, if it ever imports the file.
        added = {folder for node in nodes for folder in _added_folders(node, path)}
        if new := sorted(added.difference(self.search_path)):
            self.search_path[:0] = new
            for name in list(self._wanted):
                self.add_module(name)
        for node in nodes:
            for name, level in _imported_names(node):
                if not level:
                    if name not in self._wanted:
                        self.add_module(name)
                elif level <= len(path.parents) and not is_installed(str(path)):
                    for origin in _origins(name.split("."), [str(path.parents[level - 1])]):
                        self.add_file(Path(origin))


def _imported_names(node: ast.AST) -> list[tuple[str, int]]:
    """Each name that may be a module, with the number of dots before it."""
    if isinstance(node, ast.Import):
        return [(alias.name, 0) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        prefix = f"{node.module}." if node.module else ""
        return [(prefix + alias.name, node.level) for alias in node.names]
    if _calls(node, "import_module", "__import__"):
        return [(text, 0) for text in _texts_in(node)[:1] if not text.startswith(".")]
    return []


def _added_folders(node: ast.AST, path: Path) -> Iterator[str]:
    """The folders that a script's `sys.path.append(…)` may mean."""
    if _calls(node, "sys.path.append", "sys.path.insert"):
        tail = os.path.join("", *_texts_in(node))
        for base in (Path.cwd(), *path.parents[:LEVELS_UP]):
            for folder in {os.path.join(base, tail), f"{base}/{tail}"}:
                if os.path.isdir(folder):
                    yield os.path.normpath(folder)


def _calls(node: ast.AST, *functions: str) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(functions)


def _texts_in(node: ast.AST) -> list[str]:
    constants = [inner for inner in ast.walk(node) if isinstance(inner, ast.Constant)]
    constants.sort(key=lambda inner: (inner.lineno, inner.col_offset))
    return [inner.value for inner in constants if isinstance(inner.value, str)]


def _origins(parts: list[str], folders: list[str]) -> Iterator[str]:
    """The files that importing a dotted name may run, from any of `folders`."""
    first, *rest = parts
    for folder in folders:
        base = os.path.join(folder, first)
        suffixes = [".py", "/__init__.py", *importlib.machinery.EXTENSION_SUFFIXES]
        yield from filter(os.path.isfile, (base + suffix for suffix in suffixes))
        if rest and os.path.isdir(base):
            yield from _origins(rest, [base])
