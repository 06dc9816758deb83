"""The Python API: apply a recipe to one image, build a target, and read a built one."""

from tensorbake.api.building import build_target
from tensorbake.api.one_image import apply_recipe
from tensorbake.api.reading import BuiltTarget, open_target
from tensorbake.errors import UserError

__all__ = ["BuiltTarget", "UserError", "apply_recipe", "build_target", "open_target"]
