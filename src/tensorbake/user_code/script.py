"""Run a user's script as if it were the only one in this process."""

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorbake.user_code import Call, events
from tensorbake.user_code.imports import Code, home_of
from tensorbake.user_code.libraries import is_software
from tensorbake.user_code.observer import Observer

ALWAYS_SHARED = {*sys.stdlib_module_names, "__main__", "tensorbake"}

_scripts: dict[tuple[int, str, str], "Script"] = {}
_lock = threading.RLock()  # Scripts take turns with `sys.modules` and the working directory.


class Script:
    """A user's script, with its own local modules, `sys.path`, `sys.argv` and working directory.

    These are swapped in while it runs. Installed libraries are shared, as they load only once.
    """

    def __init__(self, function: str, code: Code, with_digests: bool) -> None:
        self.name = function.rpartition(":")[0]
        self.observer = Observer(with_digests)
        self.process = os.getpid()
        self.surveys: dict[tuple[str, ...], Code] = {}  # by `depends`
        self._file, folders = home_of(function)
        self._module: ModuleType | None = None
        self._modules: dict[str, ModuleType] = {}
        self._foreseen = code.imported
        self._own_names = (code.local | _modules_in(folders)) - ALWAYS_SHARED
        # A script that parses its flags when it is imported must not see those of our job.
        self._path, self._arguments, self._folder = [*folders, *sys.path], [self.name], os.getcwd()
        importlib.invalidate_caches()

    @contextlib.contextmanager
    def running(
        self, given: str = "", guard: Callable[[str], None] | None = None
    ) -> Iterator[None]:
        """Swap in the script's state.

        On exit, raises Unrepeatable if a file it read has changed.
        """
        with _lock:
            ours, folder = (sys.path, sys.argv), os.getcwd()
            if folder != self._folder:
                os.chdir(self._folder)
            sys.path, sys.argv = self._path, self._arguments
            hidden, count = self._hide_namesakes(), len(sys.modules)
            sys.modules.update(self._modules)
            self.observer.given, self.observer.guard = os.fsencode(given), guard
            outer = events.report_to(self.observer)
            try:
                yield
            finally:
                events.report_to(None)
                self._take_modules(count)
                sys.modules.update(hidden)
                self._path, self._arguments, self._folder = sys.path, sys.argv, os.getcwd()
                sys.path, sys.argv = ours
                if folder != self._folder:
                    os.chdir(folder)
                try:
                    self.observer.end_call()
                finally:
                    events.report_to(outer)

    def find(self, attributes: str) -> Any:
        """Import the script if needed, and look up a dotted name in it. Call this while `running`.

        Any exception from the import is passed on.
        """
        if self._module is None:
            self._module = (
                _execute(self._file) if self._file else importlib.import_module(self.name)
            )
        return functools.reduce(getattr, attributes.split("."), self._module)

    def _hide_namesakes(self) -> dict[str, ModuleType]:
        """Remove and return the loaded modules whose names clash with this script's modules."""
        if not (clashing := {name for name in self._own_names if name in sys.modules}):
            return {}
        found = {n: m for n, m in list(sys.modules.items()) if n.partition(".")[0] in clashing}
        # A package with compiled parts may not survive a second import.
        shared = {n.partition(".")[0] for n, m in found.items() if _origin(m).endswith(".so")}
        return {n: sys.modules.pop(n) for n in found if n.partition(".")[0] not in shared}

    def _take_modules(self, count: int) -> None:
        """Move the script's local modules out of `sys.modules`. Installed libraries stay.

        `count` is the length of `sys.modules` before the script ran.
        """
        for name in events.take_imported() - self._foreseen - ALWAYS_SHARED:
            # Planning missed this library and recorded no version, so watch its file instead.
            if is_software(file := _origin(sys.modules.get(name))):
                self.observer.read(os.fsencode(file), with_digest=False)
        for name in list(islice(reversed(sys.modules), max(0, len(sys.modules) - count))):
            if name in self._modules or _is_local(sys.modules[name]):
                self._modules[name] = sys.modules[name]
                self._own_names.add(name.partition(".")[0])
        for name in self._modules:
            sys.modules.pop(name, None)


def script_of(call: Call, code: Code, with_digests: bool) -> Script:
    """The `Script` of a call. Its functions share it until something that it has read changes."""
    function = call.function
    key = os.getpid(), os.getcwd(), str(home_of(function)[0] or function.rpartition(":")[0])
    script = _scripts.get(key)
    if (
        script is None
        or script.surveys.get(call.dependencies, code).files != code.files
        or not script.observer.is_current()
    ):
        script = _scripts[key] = Script(function, code, with_digests)
    script.surveys[call.dependencies] = code
    script.observer.expect(code.reads)
    return script


def _execute(file: Path) -> ModuleType:
    is_free = file.stem.isidentifier() and file.stem not in {*ALWAYS_SHARED, *sys.modules}
    name = file.stem if is_free else "_script"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _modules_in(folders: list[str]) -> set[str]:
    found = set()
    for folder in map(Path, folders):
        found |= {path.stem for path in folder.glob("*.py")}
        found |= {path.parent.name for path in folder.glob("*/__init__.py")}
    return found


def _origin(module: object) -> str:
    """A module's file, or a namespace package's folder. This does not load a lazy module."""
    members = getattr(module, "__dict__", {})
    file = members.get("__file__")
    if not file and members.get("__spec__"):
        with contextlib.suppress(KeyError, TypeError):  # Its parent may be hidden.
            file = next(iter(members.get("__path__", ())), None)
    return file if isinstance(file, str) else ""


def _is_local(module: object) -> bool:
    return os.path.exists(origin := _origin(module)) and not is_software(os.path.abspath(origin))
