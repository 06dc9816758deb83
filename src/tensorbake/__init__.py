"""Turn image datasets into exact model inputs.

The names in `__all__` and in `tensorbake.extend` are the whole Python API. All else is internal.
"""

from typing import TYPE_CHECKING, Any

from tensorbake.version import __version__ as __version__

if TYPE_CHECKING:
    from tensorbake.api import BuiltTarget, UserError, apply_recipe, build_target, open_target

__all__ = ["BuiltTarget", "UserError", "apply_recipe", "build_target", "open_target"]


def __getattr__(name: str) -> Any:
    # On demand, as every job imports this package and has no use for them.
    if name not in __all__:
        raise AttributeError(f"module 'tensorbake' has no attribute '{name}'")
    from tensorbake import api

    return getattr(api, name)
