"""Tell an `Observer` which files the running script touches.

Python's audit hook reports what the script opens, lists and runs. It does not report a lookup of a
missing file, or a file that compiled code opens, so a few functions are wrapped as well.
"""

import functools
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from itertools import islice
from types import FrameType, ModuleType
from typing import Any

from tensorbake.user_code.libraries import is_software
from tensorbake.user_code.observer import Observer

# Functions that hand the paths among their arguments to compiled code.
NATIVE_OPENERS = {
    "cv2": (
        *("imread", "imreadmulti", "imwrite", "dnn.readNet", "dnn.readNetFromONNX"),
        "dnn.readNetFromTensorflow",
    ),
    "h5py": ("File.__init__",),
    "onnxruntime": ("InferenceSession.__init__",),
    "PIL.ImageFont": ("truetype",),
    "safetensors.numpy": ("load_file",),
    "safetensors.torch": ("load_file",),
    "torch.jit": ("load",),
}
MAY_WRITE = ("imwrite", "File.__init__")
# For each event that changes the disk, the positions of its paths.
WRITES = {
    **{"os.truncate": (0,), "shutil.rmtree": (0,)},
    **{"os.rename": (0, 1), "os.link": (1,), "os.symlink": (1,)},
}
COMMAND_WORD = re.compile(r"""[^\s=<>|;&'"]+""")
BYTECODE = re.compile(rf"__pycache__$|\.{sys.implementation.cache_tag}(\.opt-\d)?\.pyc".encode())

_observer: Observer | None = None
_imported: set[str] = set()
_unwrapped = frozenset(NATIVE_OPENERS)
_thread = threading.local()
_stat = os.stat


def report_to(observer: Observer | None) -> Observer | None:
    """Send events to `observer` until the next call, and return the previous observer."""
    global _observer
    _install()
    for name in _unwrapped if observer else ():
        if name in sys.modules:
            _wrap_openers(name)
    previous, _observer = _observer, observer
    os.stat = _observed_stat if observer else _stat
    return previous


def take_imported() -> set[str]:
    """Return and clear the top-level modules that the user's code was the first to import."""
    global _imported
    taken, _imported = _imported, set()
    return taken


@functools.cache
def _install() -> None:
    # The first call has `sysconfig` import a module, which must not be observed: on Python 3.13,
    # the hook would then use `sysconfig` before it is ready.
    is_software(__file__)
    sys.addaudithook(_on_event)
    sys.meta_path.insert(0, _ImportWatch())


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _observer and event in HANDLERS:
        _handle(HANDLERS[event], *arguments)


def _handle(handler: Callable[..., None], *arguments: Any) -> None:
    """Call `handler`, and ignore the events caused by the files that the observer itself opens."""
    if (observer := _observer) and not getattr(_thread, "is_handling", False):
        _thread.is_handling = True
        try:
            handler(observer, *arguments)
        finally:
            _thread.is_handling = False


def _absolute(path: object) -> bytes | None:
    """The absolute path, or None for a descriptor or a file of Python, a library or the system."""
    if not isinstance(path, str | bytes | os.PathLike) or not (name := os.fsencode(path)):
        return None
    name = name if name.startswith(b"/") else os.path.join(os.getcwdb(), name)
    # Do not normalise a path with `..`: after a symbolic link, that would change its meaning.
    name = name if b".." in name else os.path.normpath(name)
    if is_software(os.fsdecode(name)):
        return None
    if BYTECODE.search(name) and _is_called_by_importer():
        # Hide the `.pyc` file, so that the source is read. Python would trust stale bytecode if the
        # source has kept its size and its mtime to the second.
        raise FileNotFoundError(name)
    return name


def _read(observer: Observer, path: object, may_write: bool = False, ending: bytes = b"") -> None:
    name = _absolute(path)
    if name and not observer.is_own(name + ending) and not _is_importing_library():
        observer.read(name.rstrip(b"/") + ending, may_write)


def _write(observer: Observer, *paths: object) -> None:
    for name in filter(None, map(_absolute, paths)):
        observer.wrote(name)


def _on_open(observer: Observer, path: object, mode: str | None, flags: int) -> None:
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        _write(observer, path)
        return
    if flags & os.O_RDWR and observer.guard and (name := _absolute(path)):
        observer.guard(os.fsdecode(name))
    _read(observer, path, may_write=bool(flags & os.O_RDWR))


def _on_mkdir(observer: Observer, path: object, *_: object) -> None:
    if (name := _absolute(path)) and not os.path.lexists(name):
        observer.wrote(name, is_new_folder=True)


def _on_removal(observer: Observer, path: object, folder_descriptor: int) -> None:
    if folder_descriptor < 0:  # Otherwise the path does not start at the working directory.
        _write(observer, path)


def _on_listing(observer: Observer, path: object) -> None:
    if not _is_called_by_importer():
        _read(observer, "." if path is None else path, ending=b"/")


def _on_database(observer: Observer, name: str | bytes | os.PathLike[str]) -> None:
    _read(observer, re.sub(r"^file:([^?]*).*", r"\1", os.fsdecode(name)), may_write=True)


def _on_command(observer: Observer, command: Any, folder: Any = None) -> None:
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    for part in map(os.fsdecode, parts):
        for word in {part, *COMMAND_WORD.findall(part)}:
            _read(observer, os.path.join(os.fsdecode(folder or ""), word), may_write=True)


def _on_library(observer: Observer, path: object) -> None:
    if isinstance(path, str | os.PathLike) and "/" in os.fsdecode(path):
        _read(observer, path)


HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.mkdir": _on_mkdir,
    "os.remove": _on_removal,
    "os.rmdir": _on_removal,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "import": lambda observer, _, file, *__: _on_library(observer, file),
    "ctypes.dlopen": _on_library,
    "sqlite3.connect": _on_database,
    "os.system": _on_command,
    "subprocess.Popen": lambda observer, _, words, folder, __: _on_command(observer, words, folder),
    **{
        event: lambda observer, *given, at=at: _write(observer, *(given[n] for n in at))
        for event, at in WRITES.items()
    },
}


def _observed_stat(path: Any, *arguments: Any, **keywords: Any) -> os.stat_result:
    """Replaces `os.stat`, to report missing files. `os.path.exists` and the like call it."""
    try:
        return _stat(path, *arguments, **keywords)
    except (FileNotFoundError, NotADirectoryError):
        _handle(_read, path)
        raise


def _callers() -> Iterator[FrameType]:
    """The stack frames from the code that caused an event out to our call of the script."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_globals is not globals():
            if frame.f_globals.get("__package__") == __package__:
                return
            yield frame
        frame = frame.f_back


def _is_importer(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("importlib", "_frozen_imp", "pkgutil"))


def _is_called_by_importer() -> bool:
    return any(map(_is_importer, islice(_callers(), 1)))


def _is_importing_library() -> bool:
    """Whether a library is being imported. The files that it reads then are not user inputs."""
    files = (f.f_code.co_filename for f in _callers() if f.f_code.co_name == "<module>")
    return any(map(is_software, islice(files, 1)))


class _ImportWatch:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _observer:
            return None
        importers = (f.f_code.co_filename for f in _callers() if not _is_importer(f))
        if path is None and not is_software(next(importers, __file__)):
            _imported.add(name)
        spec = PathFinder.find_spec(name, path) if name in NATIVE_OPENERS else None
        if not (spec and spec.loader and spec.origin):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_wrap(module: ModuleType) -> None:
            execute(module)
            _wrap_openers(name)

        loader.exec_module = execute_and_wrap
        return spec


def _wrap_openers(module: str) -> None:
    global _unwrapped
    _unwrapped -= {module}
    for name in NATIVE_OPENERS[module]:
        *owners, last = name.split(".")
        owner: Any = sys.modules.get(module)
        for part in owners:
            owner = getattr(owner, part, None)
        if (opener := getattr(owner, last, None)) and not hasattr(opener, "reports_paths"):
            setattr(owner, last, _reporting_paths(opener, name in MAY_WRITE))


def _reporting_paths(opener: Callable[..., Any], may_write: bool) -> Callable[..., Any]:
    @functools.wraps(opener)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        for value in (*arguments, *keywords.values()):
            if isinstance(value, str | os.PathLike):  # Bytes are more likely content than a path.
                _handle(_read, value, may_write)
        return opener(*arguments, **keywords)

    vars(wrapper)["reports_paths"] = True
    return wrapper
