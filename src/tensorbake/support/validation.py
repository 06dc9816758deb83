"""Turn plain YAML values into typed models, with errors that name the key."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from tensorbake.errors import UserError, suggest

T = TypeVar("T")


def validate(value: object, model: type[T], where: str) -> T:
    """Convert `value` to `model`. `where` is the value's dotted place in the config.

    A model's `__post_init__` may raise ValueError to refuse a combination of keys.
    """
    try:
        return msgspec.convert(value, model)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        place = place.rstrip("`")
        subject = (where + place).lstrip(".") or "the config"
        raise UserError(f"{subject}: {_explain(problem, _types_at(model, place))}") from None


def _explain(problem: str, types: list[inspect.Type]) -> str:
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [f.encode_name for t in types if isinstance(t, inspect.StructType) for f in t.fields]
        return f"unknown key `{found[1]}`. {suggest(found[1], keys)}"
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        choices = _choices([t for parent in types for t in _field(parent, found[1])])
        hint = f" Choose from: {', '.join(choices)}." if choices else ""
        return f"the key `{found[1]}` is required.{hint}"
    if found := re.fullmatch(r"Invalid enum value '?(.*?)'?", problem, re.DOTALL):
        return f"unknown value `{found[1]}`. {_suggest_value(found[1], _choices(types))}"
    return problem[:1].lower() + problem[1:].replace("`object`", "a mapping")


def _suggest_value(value: str, choices: list[str]) -> str:
    """List the choices, and suggest a close one.

    A suggestion must have the same digits, because `int8` is not a typo of `int64`.
    """
    digits = re.findall(r"\d+", value)
    hint = suggest(value, [one for one in choices if re.findall(r"\d+", one) == digits])
    listed = f"Choose from: {', '.join(choices)}."
    return f"{hint} {listed}" if hint.startswith("Did") else listed


def _types_at(model: Any, place: str) -> list[inspect.Type]:
    types = _alternatives(inspect.type_info(model))
    for key in re.findall(r"\.(\w+)", place):
        types = [t for parent in types for t in _field(parent, key)]
    return types


def _field(parent: inspect.Type, key: str) -> list[inspect.Type]:
    if not isinstance(parent, inspect.StructType):
        return []
    return [t for f in parent.fields if f.encode_name == key for t in _alternatives(f.type)]


def _alternatives(info: inspect.Type) -> list[inspect.Type]:
    if isinstance(info, inspect.UnionType):
        return [t for member in info.types for t in _alternatives(member)]
    if isinstance(info, inspect.Metadata):
        return _alternatives(info.type)
    if isinstance(info, inspect.CollectionType):
        return _alternatives(info.item_type)
    return [info]


def _choices(types: list[inspect.Type]) -> list[str]:
    return [str(value) for t in types if isinstance(t, inspect.LiteralType) for value in t.values]
