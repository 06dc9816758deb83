"""The text of the config that `init` writes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from tensorbake.errors import UserError
from tensorbake.samples.names import spell
from tensorbake.support.wording import printable

HINTS = {
    "on_error": "`skip` builds without unreadable images, and lists them",
    "classes": "sorted, numbers, none, or a file with one class on each line",
    "recipe": "`tensorbake recipes` lists others; or give a list of steps",
    "format": "bin, npy, webdataset, tfrecord, images, convnet or ofrecord",
    "naming": "batch, stem or name",
}


class Candidate(NamedTuple):
    reason: str
    target: dict[str, Any]


def evaluation_text(name: str, keys: dict[str, Any], obstacle: str) -> str:
    lines = list(_lines("evaluations", {name: keys}, ""))
    if obstacle:
        lines = [f"# {line}" for line in (f"This cannot run yet: {printable(obstacle)}.", *lines)]
    return "\n".join(["", *lines, ""])


def config_text(
    config: dict[str, Any], candidates: list[Candidate], unused_targets: list[str]
) -> str:
    """`targets` must be the last key of `config`. Its one target may have `candidates`."""
    lines = ["# Merged over tensorbake's defaults. `tensorbake plan` says what a run would do."]
    for key, value in config.items():
        lines += [""] * isinstance(value, dict) + list(_lines(key, value, ""))
    if candidates:
        lines += ["  # These are the ways to read the data. Put one in place of the line above."]
    for number, (reason, target) in enumerate(candidates, 1):
        lines += [f"  # {number}. Because {printable(reason)}:"]
        lines += [f"  # {next(iter(config['targets']))}: {inline(target)}"]
    lines += ["", "  # Default targets that this data does not serve."]
    return "\n".join([*lines, *(f"  {name}: null" for name in unused_targets), ""])


def _lines(key: str, value: Any, indent: str) -> Iterator[str]:
    hint = f" # {HINTS[key]}" if key in HINTS else ""
    if isinstance(value, dict) and key != "replace":
        yield f"{indent}{inline(key)}:"
        for name, inner in value.items():
            yield from _lines(name, inner, f"{indent}  ")
    elif isinstance(value, list) and isinstance(value[0], dict):
        yield f"{indent}{key}:{hint}"
        yield from (f"{indent}  - {inline(step)[1:-1]}" for step in value)
    else:
        yield f"{indent}{key}: {inline(value)}{hint}"


def inline(value: Any) -> str:
    """YAML on one line, quoted wherever a path needs it."""
    if isinstance(value, str) and (name := spell(value.encode(errors="surrogateescape"))) != value:
        raise UserError(
            f"{name} is not a UTF-8 name, which a config file cannot hold. Rename it, or give the "
            "path of a symbolic link to it."
        )
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    options: dict[str, Any] = {
        "default_flow_style": True,
        "allow_unicode": True,
        "sort_keys": False,
    }
    text: str = yaml.safe_dump([value], default_style=style, width=1 << 30, **options)
    return text.strip()[1:-1]
