"""Merge the user's settings over the defaults, and refuse mistakes before any work is done."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from tensorbake.config.model import Config, Steps, Target
from tensorbake.datasets import load_dataset
from tensorbake.errors import UserError, suggest
from tensorbake.formats import format_class
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.support.installation import workflow_root
from tensorbake.support.validation import validate

RULE_NAMES = {
    *("all", "parity", "make_demo", "decode_shard", "screen_samples", "emit_shard"),
    *("publish_target", "compute_reference", "check_parity", "draw_preview"),
}
TEXT_KEYS = {
    *("output_dir", "cache_dir", "path", "labels", "annotations", "list", "mmocr_config"),
    *("dataset", "split", "recipe"),
}
WORDS = {"true": True, "false": False, "null": None}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """YAML readers let the last of two equal keys win, which loses the first silently."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"it has the key `{key.value}` twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    try:
        settings = yaml.load(text, Loader=_Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        hint = " Indent with spaces, not tabs." if "\t" in text else ""
        problem = getattr(error, "problem", None) or error
        raise UserError(f"{path}{line}: not valid YAML: {problem}.{hint}") from None
    if not isinstance(settings, dict):
        raise UserError(f"{path}: expected `key: value` lines at the top level")
    return settings


def merge(base: Mapping[str, Any], override: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in override.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def load_config(overrides: Mapping[str, Any]) -> Config:
    defaults = read_config_file(workflow_root() / "config" / "config.yaml")
    settings = merge(defaults, overrides)
    for section in ("datasets", "recipes", "targets"):
        if not isinstance(settings[section], Mapping):
            raise UserError(f"{section}: expected a mapping of names to their settings")
    _move_dataset_paths(settings)
    settings = _retyped(settings, "")

    for name, dataset in settings["datasets"].items():
        load_dataset(dataset, f"datasets.{name}")
    for name, steps in settings["recipes"].items():
        compile_recipe(validate(steps, Steps, f"recipes.{name}"), f"recipes.{name}")
    # `null` takes a default target out.
    settings["targets"] = {
        name: validate(target, Target, f"targets.{name}")
        for name, target in settings["targets"].items()
        if target is not None
    }
    for key in ("output_dir", "cache_dir"):
        if isinstance(settings[key], str) and settings[key]:
            settings[key] = os.path.normpath(os.path.expanduser(settings[key]))
    config = validate(settings, Config, "")
    for name, target in config.targets.items():
        _check_target(config, name, target)
    return config


def find_target(config: Config, name: str) -> Target:
    if name not in config.targets:
        raise UserError(f"unknown target `{name}`. {suggest(name, config.targets)}")
    return config.targets[name]


def recipe_steps(config: Config, recipe: str | Steps, where: str) -> Steps:
    """The steps that a target's `recipe` stands for: its own, the config's, or a preset's."""
    if not isinstance(recipe, str):
        return recipe
    if recipe in config.recipes:
        return config.recipes[recipe]
    from tensorbake.presets import preset_names, preset_steps

    if recipe in preset_names():
        return preset_steps(recipe)
    known = [*config.recipes, *preset_names()]
    raise UserError(f"{where}: unknown recipe `{recipe}`. {suggest(recipe, known)}")


def _move_dataset_paths(settings: dict[str, Any]) -> None:
    datasets, keys = settings["datasets"], Config.__struct_fields__
    for key in [key for key in settings if key not in keys]:
        if key not in datasets:
            raise UserError(f"unknown config key `{key}`. {suggest(str(key), [*keys, *datasets])}")
        path = settings.pop(key)
        # `--config imagenet=$UNSET` must not fall back to demo data.
        if path in (None, "") or isinstance(path, Mapping | list):
            raise UserError(f"{key}: expected the dataset's path, got `{path or ''}`")
        settings["datasets"] = datasets = merge(datasets, {key: {"path": path}})


def _retyped(value: Any, key: str) -> Any:
    """Undo `--config`'s guesses: nested values all come as text, and `2012` as a number."""
    if isinstance(value, Mapping):
        return {str(name): _retyped(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_retyped(item, "") for item in value]
    if key in TEXT_KEYS:
        return None if value == "null" else str(value) if type(value) is int else value
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[-+]?\d+", value):
        return int(value)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return float(value)
    return WORDS.get(value.lower(), value)


def _check_target(config: Config, name: str, target: Target) -> None:
    where = f"targets.{name}"
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise UserError(f"{where}: a target's name holds only letters, digits, `_`, `-` and `.`")
    if name in RULE_NAMES:
        raise UserError(f"{where}: the workflow has a rule of this name. Choose another.")
    format_class(target.format, where)
    if target.mmocr_config is not None:
        return
    if target.dataset not in config.datasets:
        hint = suggest(str(target.dataset), config.datasets)
        raise UserError(f"{where}: unknown dataset `{target.dataset}`. {hint}")
    if target.recipe is not None:
        recipe_steps(config, target.recipe, where)
