"""Write the manual's tables of commands and config keys from the code.

In a page, what stands between `<!-- keys: CLASS -->` and `<!-- end -->` becomes a table of the
fields that the class declares, each with the string under it. `<!-- commands -->` works likewise.
"""

import argparse
import ast
import inspect
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from msgspec import inspect as types

from tensorbake.cli import build_parser
from tensorbake.cli._settings import add_config_options
from tensorbake.config.loading import load_config
from tensorbake.config.model import Config
from tensorbake.support.plugins import load_plugins

DOCS = Path(__file__).resolve().parents[1] / "docs"
GENERATED = re.compile(r"(<!-- (?:keys: (\w+)|commands) -->\n).*?(<!-- end -->)", re.DOTALL)
WORDS = {
    types.BoolType: "`true`, `false`",
    types.IntType: "integer",
    types.FloatType: "number",
    types.StrType: "text",
    types.DictType: "mapping",
    types.AnyType: "any value",
}


def filled(page: str) -> str:
    def fill(marked: re.Match[str]) -> str:
        body = keys_table(config_classes()[marked[2]]) if marked[2] else "\n\n".join(commands())
        return f"{marked[1]}\n{body}\n\n{marked[3]}"

    return GENERATED.sub(fill, page)


def plugin_models() -> list[type]:
    """The class that holds the keys of each step, dataset kind and format."""
    return [
        *(module.STEP for module in load_plugins("tensorbake.steps").values()),
        *(module.DATASET for module in load_plugins("tensorbake.datasets").values()),
        *(module.FORMAT.Keys for module in load_plugins("tensorbake.formats").values()),
    ]


def config_classes() -> dict[str, type]:
    """Every class that a config's mappings are checked against, and its base classes, by name."""
    found: dict[str, type] = {}
    waiting = list(types.multi_type_info([Config, *plugin_models()]))
    while waiting:
        kind = waiting.pop()
        if isinstance(kind, types.StructType):
            bases = [base for base in kind.cls.__mro__ if base.__module__.startswith("tensorbake")]
            found |= {base.__name__: base for base in bases}
            waiting += [field.type for field in kind.fields]
        waiting += getattr(kind, "types", ())
        waiting += [getattr(kind, n) for n in ("item_type", "value_type") if hasattr(kind, n)]
    return found


def meanings(model: type) -> dict[str, str]:
    """The string under each field that `model` itself declares."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def keys_table(model: type) -> str:
    fields = {field.name: field for field in types.type_info(model).fields}
    rows = (
        (f"`{name}`", values_of(fields[name].type), default_of(model, fields[name]), meaning)
        for name, meaning in meanings(model).items()
    )
    return table(("Key", "Values", "Default", "Meaning"), rows)


def values_of(kind: types.Type) -> str:
    if isinstance(kind, types.UnionType):
        parts = (values_of(part) for part in kind.types if not isinstance(part, types.NoneType))
        return " or ".join(dict.fromkeys(parts))
    if isinstance(kind, types.LiteralType):
        return ", ".join(f"`{value}`" for value in kind.values)
    if isinstance(kind, types.StructType):
        is_small = len(kind.fields) <= 4 and not meanings(kind.cls)
        return f"`{{{', '.join(field.name for field in kind.fields)}}}`" if is_small else "mapping"
    if isinstance(kind, types.CollectionType) and isinstance(kind.item_type, types.LiteralType):
        return f"list of {values_of(kind.item_type)}"
    return WORDS.get(type(kind), "list")


def default_of(model: type, field: types.Field) -> str:
    # The top-level defaults are those of config/config.yaml.
    default = getattr(load_config({}), field.name) if model is Config else field.default
    if field.required and model is not Config:
        return "Required"
    if isinstance(default, bool):
        return f"`{str(default).lower()}`"
    if isinstance(default, int | float):
        return f"{default:,.15g}"
    return f"`{default}`" if isinstance(default, str) and default else ""


def commands() -> Iterator[str]:
    common = argparse.ArgumentParser(add_help=False)
    add_config_options(common)
    yield "## Config options"
    yield "The commands that read a config take these."
    yield arguments_table(common._actions)
    yield from sections(build_parser(None), {action.dest for action in common._actions})


def sections(parser: argparse.ArgumentParser, common: set[str], level: int = 2) -> Iterator[str]:
    """A section for each subcommand of `parser`, and for each of theirs."""
    for subcommands in parser._actions:
        if not isinstance(subcommands.choices, dict):
            continue
        for command in subcommands.choices.values():
            actions = [action for action in command._actions if action.dest != "help"]
            positional = [spelled(action) for action in actions if not action.option_strings]
            required = [spelled(a) for a in actions if a.option_strings and a.required]
            yield f"{'#' * level} {command.prog.partition(' ')[2]}"
            usage = " ".join([command.prog, *positional, *required, "[options]" * bool(actions)])
            usage = command.usage % vars(command) if command.usage else usage.strip()
            yield f"```text\n{usage}\n```"
            text = f"{command.description.strip()}\n\n{command.epilog or ''}"
            yield re.sub(r"(?m)^  (?=\S)", "    ", text.strip()).replace("<", "&lt;")
            own = [a for a in actions if a.dest not in common and (a.option_strings or a.help)]
            if own:
                yield arguments_table(own)
            if any(action.dest in common for action in actions):
                yield "It also takes the [config options](#config-options)."
            yield from sections(command, common, level + 1)


def spelled(action: argparse.Action) -> str:
    choices = "{" + ",".join(action.choices) + "}" if action.choices else None
    value = str(action.metavar or choices or action.dest.upper())
    value = {0: "", "?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}.get(
        action.nargs, value
    )
    return f"{', '.join(action.option_strings)} {value}".strip()


def arguments_table(actions: Iterable[argparse.Action]) -> str:
    rows = ((f"`{spelled(action)}`", action.help % vars(action)) for action in actions)
    return table(("Argument", "Meaning"), rows)


def table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    for path in DOCS.rglob("*.md"):
        path.write_text(filled(path.read_text()))
