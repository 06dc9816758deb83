"""Find steps, dataset kinds, formats and commands by file name, so adding one is adding a file."""

import importlib
import os
from types import ModuleType

from tensorbake.errors import UserError, suggest


def plugin_names(package: str) -> list[str]:
    """The public modules of `package`. Those that start with `_` are shared helpers."""
    folder = importlib.import_module(package).__path__[0]
    return sorted(n[:-3] for n in os.listdir(folder) if n.endswith(".py") and n[0] not in "._")


def load_plugin(package: str, name: object, what: str) -> ModuleType:
    """Import one module of `package`. `what` opens the error: "targets.x: unknown format"."""
    known = plugin_names(package)
    if name not in known:
        raise UserError(f"{what} `{name}`. {suggest(str(name), known)}")
    return importlib.import_module(f"{package}.{name}")
