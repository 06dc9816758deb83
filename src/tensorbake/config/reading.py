"""Read settings from YAML files and from `--config`, so that paths and names stay as typed."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from tensorbake.config import evaluations
from tensorbake.config.model import Config
from tensorbake.errors import UserError

PROJECT_CONFIG = Path("tensorbake.yaml")
# Their values are text, even where YAML would see a number, such as the folder `0412`.
TEXT_KEYS = {
    *("output_dir", "cache_dir", "path", "root", "labels", "annotations", "include", "classes"),
    *("dataset", "split", "recipe", "source", "list", "exclude", "mmocr_config", "model"),
    *("masks", "detections", "function", "depends", "env", "naming", "suffix", "folder"),
    *("file", "line", "header", "footer", "separator", "input"),
}
ALL_TEXT = "replace"  # Everything below this key is text.
USERS_OWN = "args"  # Everything below this key goes to a user's function, typed as YAML has it.
WORDS = {"true": True, "false": False, "null": None}
TAG = "tag:yaml.org,2002:"
FLOAT = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
MAX_DEPTH = 50

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    loader = _Loader(text)
    try:
        if not isinstance(root := loader.get_single_node(), yaml.MappingNode):
            raise UserError(f"{path}: expected `key: value` lines at the top level")
        _mark_text(root, (), set())
        settings: dict[str, Any] = loader.construct_document(root)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        hint = " Indent with spaces, not tabs." if "\t" in text else ""
        if re.search(r"(naming|line): *\{", text):
            hint += ' Put a template in quotes, as in `naming: "{stem}"`.'
        if re.search(r"command: *[^\s\"'|>].*\{", text):
            hint += " Put a `command` in quotes."
        problem = getattr(error, "problem", None) or error
        raise UserError(f"{path}{line}: not valid YAML: {problem}.{hint}") from None
    return settings


def read_settings(files: Iterable[Path], entries: Iterable[str]) -> dict[str, Any]:
    """Read the config files and then the `--config` entries, with later ones overriding."""
    settings: dict[str, Any] = {}
    for own in (*map(read_config_file, files), *map(_parse_entry, entries)):
        settings = merge(settings, own)
    return settings


def _parse_entry(entry: str) -> dict[str, Any]:
    """Parse one KEY=VALUE of `--config`."""
    key, equals, value = entry.partition("=")
    if not equals:
        raise UserError(f"--config {entry}: expected KEY=VALUE. Targets go before --config.")
    if not re.fullmatch(r"[A-Za-z_][\w-]*\w", key):
        raise UserError(
            f"--config {entry}: Snakemake takes plain keys of two or more letters. Set a dataset's "
            "path by its name (imagenet=PATH), and nested keys in a --configfile."
        )
    return {key: parse_value(value, (key,))}


def parse_value(text: str, place: tuple[str, ...]) -> Any:
    """Parse a command-line value. Lists, mappings and quoted text are YAML; the rest stays text."""
    if not text.startswith(("{", "[", "'", '"')):
        return text
    try:
        nested = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return text
    return retyped(nested, place, users_own=True)


def merge(base: Mapping[str, Any], override: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in override.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def as_typed(guessed: Any, typed: Any, place: tuple[str, ...] = ()) -> Any:
    """Correct the types that Snakemake `guessed` for the settings, from the values as `typed`."""
    if place[-1:] == (ALL_TEXT,) and isinstance(typed, Mapping):
        return typed
    if isinstance(guessed, Mapping) and isinstance(typed, Mapping):
        return {
            key: as_typed(item, typed[key], (*place, str(key))) if key in typed else item
            for key, item in guessed.items()
        }
    if isinstance(guessed, list) and isinstance(typed, list) and len(guessed) == len(typed):
        return [as_typed(*pair, place) for pair in zip(guessed, typed, strict=True)]
    return guessed if isinstance(typed, Mapping | list) or _is_template(typed) else typed


def retyped(value: Any, place: tuple[str, ...] = (), users_own: bool = False) -> Any:
    """Convert each value to its key's type, because `--config` passes nested values as text."""
    if USERS_OWN in place[2:] and not users_own:
        return value
    if isinstance(value, Mapping):
        return {str(k): retyped(item, (*place, str(k)), users_own) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [retyped(item, place, users_own) for item in value]
    if isinstance(value, Path):
        value = str(value)
    if isinstance(value, str) and not _is_unicode(value):
        raise UserError(
            f"{'.'.join(place)}: {value.encode(errors='backslashreplace').decode()} is not UTF-8. "
            "Rename it, or give the path of a link to it."
        )
    if _is_text(place):
        is_null = value == "null" and ALL_TEXT not in place
        return None if is_null else str(value) if type(value) is int else value
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[-+]?\d{1,30}", value):
        return int(value)
    return float(value) if re.fullmatch(FLOAT, value) else WORDS.get(value.lower(), value)


def _is_text(place: tuple[str, ...]) -> bool:
    if not place or USERS_OWN in place[2:]:
        return False
    if place[0] == "evaluations":
        return len(place) > 2 and place[-1] in evaluations.TEXT_KEYS
    is_dataset_path = len(place) == 1 and place[0] not in Config.__struct_fields__
    return is_dataset_path or place[-1] in TEXT_KEYS or ALL_TEXT in place[2:]


def _is_template(value: object) -> bool:
    """Whether Snakemake's template engine computes this value."""
    return isinstance(value, str) and value.startswith("?")


def _is_unicode(text: str) -> bool:
    return not re.search("[\ud800-\udfff]", text)


def _mark_text(node: yaml.Node, place: tuple[str, ...], seen: set[int]) -> None:
    """Set each scalar's type before PyYAML guesses it, and refuse duplicate keys."""
    if len(place) > MAX_DEPTH:
        raise yaml.MarkedYAMLError(problem="it is nested too deeply", problem_mark=node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        if node.tag == f"{TAG}timestamp" or (_is_text(place) and node.tag != f"{TAG}null"):
            node.tag = f"{TAG}str"
        elif not node.style and node.tag == f"{TAG}str" and re.fullmatch(FLOAT, node.value):
            node.tag = f"{TAG}float"  # YAML 1.1 takes `1e-5` for text.
        return
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    keys = set()
    for child in node.value:
        if isinstance(node, yaml.SequenceNode):
            _mark_text(child, place, seen)
            continue
        key, value = child
        if isinstance(key, yaml.ScalarNode):
            # YAML readers let the last of two equal keys win, which loses the first silently.
            if key.value in keys:
                problem = f"it has the key `{key.value}` twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            keys.add(key.value)
            if place[-1:] == (ALL_TEXT,):
                key.tag = f"{TAG}str"
        _mark_text(value, (*place, str(key.value)), seen)
