"""Find steps, dataset kinds and formats: built-in by file name, third-party by entry point."""

import contextlib
import functools
import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from tensorbake.errors import UserError, suggest


class Plugin(NamedTuple):
    reference: str  # one of our modules, or another package's `module:name`

    @property
    def is_ours(self) -> bool:
        return ":" not in self.reference

    def load(self, our_name: str) -> Any:
        """Load the entry point's object or, for a built-in plugin, its module's `our_name`."""
        module, _, name = self.reference.partition(":")
        if self.is_ours:
            return getattr(importlib.import_module(module), our_name)
        with blaming(self.reference):
            return functools.reduce(getattr, name.split("."), importlib.import_module(module))


@contextlib.contextmanager
def blaming(reference: str) -> Iterator[None]:
    """Turn an exception in another package's code into a message that names its line."""
    try:
        yield
    except (UserError, OSError, MemoryError):
        raise
    except Exception as error:
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise UserError(
            f"the plugin {reference} failed in {frame.filename}, line {frame.lineno}: "
            f"{type(error).__name__}: {error}"
        ) from None


def plugin_names(package: str) -> list[str]:
    """The public modules and packages in `package`, without its `HELPERS`."""
    module = importlib.import_module(package)
    names = {name for _, name, _ in pkgutil.iter_modules(module.__path__) if name[0] != "_"}
    return sorted(names.difference(getattr(module, "HELPERS", ())))


def load_plugins(package: str) -> dict[str, ModuleType]:
    """Import every public module of `package`."""
    return {name: importlib.import_module(f"{package}.{name}") for name in plugin_names(package)}


def find_plugin(package: str, name: object, what: str) -> Plugin:
    """Find `name` among the modules of `package`, or the entry points of the group of that name.

    `what` starts the error message for an unknown name, as in "targets.x: unknown format".
    """
    if name in (ours := plugin_names(package)):
        return Plugin(f"{package}.{name}")
    others = entry_points(package)
    if name not in others:
        raise UserError(f"{what} `{name}`. {suggest(str(name), [*ours, *others])}")
    return Plugin(others[str(name)])


def entry_points(group: str) -> dict[str, str]:
    from importlib import metadata  # It is slow to import, and most runs never need it.

    found = metadata.entry_points(group=group)
    return {point.name: f"{point.module}:{point.attr}" for point in found}
