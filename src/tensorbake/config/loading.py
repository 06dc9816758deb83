"""Merge the user's settings over the defaults, and refuse mistakes before any work is done."""

import os
import re
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import msgspec

from tensorbake.config.evaluations import Evaluation
from tensorbake.config.model import Config, FurtherTensor, Steps, Target
from tensorbake.config.reading import merge, read_config_file, retyped
from tensorbake.datasets import load_dataset
from tensorbake.errors import UserError, suggest
from tensorbake.formats import find_format, format_class
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.storage.urls import check_url, is_url, parse_url, refuse_url
from tensorbake.support.installation import workflow_root
from tensorbake.support.plugins import plugin_names
from tensorbake.support.validation import validate
from tensorbake.user_code import Call

RULE_NAMES = {
    *("all", "parity", "make_demo", "decode_shard", "screen_samples", "emit_shard"),
    *("publish_target", "compute_reference", "check_parity", "draw_preview"),
}
# These rules exist only with uploads or evaluations. Otherwise a target may take their names.
UPLOAD_RULE = "upload_target"
EVALUATION_RULES = {"run_model", "score_outputs", "check_requirements", "show_report"}
UNDECIDED = "CHOOSE"  # What `init` and `import` write for a value that they will not guess.
COMMON_KEYS = set(Target.__struct_fields__) - {"format_keys", "list_functions"}

_ADVICE = {
    "output_dir": "Build in a local folder, and set the target's `upload` to the URL.",
    "cache_dir": "The cache must lie on a disk, or on a file system that the nodes share.",
}
_CODE_KEYS = {"function", "depends", "env"}
_LOCAL_KEYS = {
    "": set(_ADVICE),
    "targets": {"model", "mmocr_config", "list"},
    "evaluations": {"onnx", "outputs", "python", "postprocess", *_CODE_KEYS},
}
_DATASET_KEYS = ("path", "annotations", "labels", "classes", "detections", "root")
# Values below these keys are free-form, and are not checked for URLs.
_FREE_KEYS = {"args", "resources", "providers", "replace"}


def load_config(overrides: Mapping[str, Any]) -> Config:
    defaults = read_config_file(workflow_root() / "config" / "config.yaml")
    settings = merge(defaults, overrides)
    settings["evaluations"] = settings.get("evaluations") or {}
    for section in ("datasets", "recipes", "targets", "evaluations"):
        if not isinstance(settings[section], Mapping):
            raise UserError(f"{section}: expected a mapping of names to their settings")
    _move_dataset_paths(settings)
    try:
        settings = retyped(settings)
    except RecursionError:
        raise UserError("the config holds itself, by way of a YAML alias") from None

    refuse_urls(settings)
    for section in ("recipes", "targets"):
        _refuse_undecided(settings[section], section)
    for name, dataset in settings["datasets"].items():
        loaded = load_dataset(dataset, f"datasets.{name}")
        check_dataset_urls(dataset, f"datasets.{name}", loaded.opens_files_itself)
    for name, steps in settings["recipes"].items():
        compile_recipe(validate(steps, Steps, f"recipes.{name}"), f"recipes.{name}")
    # `null` removes a default target.
    settings["targets"] = {
        name: _load_target(target, f"targets.{name}")
        for name, target in settings["targets"].items()
        if target is not None
    }
    settings["evaluations"] = {
        name: validate(evaluation, Evaluation, f"evaluations.{name}")
        for name, evaluation in settings["evaluations"].items()
        if evaluation is not None
    }
    for key in ("output_dir", "cache_dir"):
        if isinstance(settings[key], str) and settings[key]:
            settings[key] = os.path.normpath(os.path.expanduser(settings[key]))
    config = validate(settings, Config, "")
    for name, target in config.targets.items():
        _check_target(config, name, target)
    for name, evaluation in config.evaluations.items():
        _check_evaluation(config, name, evaluation)
    check_uploads(config)
    return config


def rule_names(config: Config) -> set[str]:
    further = [*EVALUATION_RULES] * bool(config.evaluations) + [UPLOAD_RULE] * config.has_uploads
    return RULE_NAMES.union(further)


def check_goal(config: Config, name: str) -> None:
    """Raise UserError unless `name` is a target or an evaluation."""
    if name not in (known := [*config.targets, *config.evaluations]):
        kind = "target or evaluation" if config.evaluations else "target"
        raise UserError(f"unknown {kind} `{name}`. {suggest(name, known)}")


def find_evaluation(config: Config, name: str) -> Evaluation:
    if name not in config.evaluations:
        raise UserError(f"unknown evaluation `{name}`. {suggest(name, config.evaluations)}")
    return config.evaluations[name]


def find_target(config: Config, name: str) -> Target:
    if name not in config.targets:
        raise UserError(f"unknown target `{name}`. {suggest(name, config.targets)}")
    return config.targets[name]


def recipe_steps(config: Config, recipe: str | Steps, where: str) -> Steps:
    """The steps of a target's `recipe`: an inline list, a recipe in the config, or a preset."""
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


def _refuse_undecided(value: object, where: str) -> None:
    if value == UNDECIDED and re.fullmatch(r"targets\.[^.]+", where):
        raise UserError(
            f"{where}: how to read its dataset is still open. Replace {UNDECIDED} with one of "
            "the candidates below it, or run `tensorbake init` again with --pick N."
        )
    if value == UNDECIDED:
        raise UserError(
            f"{where}: replace {UNDECIDED} with the model's own value, which its ONNX file does "
            "not hold. `tensorbake recipes NAME` prints examples."
        )
    if isinstance(value, Mapping):
        for key, item in value.items():
            _refuse_undecided(item, f"{where}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _refuse_undecided(item, f"{where}[{index}]")


def _load_target(settings: object, where: str) -> Target:
    """Validate a target. Keys that are not common to all targets are checked by their format."""
    if not isinstance(settings, Mapping):
        return validate(settings, Target, where)
    common = {key: value for key, value in settings.items() if key in COMMON_KEYS}
    if isinstance(tensors := common.get("tensors"), Mapping):
        common["tensors"] = {name: keys for name, keys in tensors.items() if keys is not None}
        # One by one, so that an error names the tensor.
        for name, keys in common["tensors"].items():
            validate(keys, FurtherTensor, f"{where}.tensors.{name}")
    target = validate(common, Target, where)
    rest = {key: value for key, value in settings.items() if key not in COMMON_KEYS}
    if isinstance(naming := rest.get("naming"), Mapping) and not _names_function(naming):
        raise UserError(
            f'{where}.naming: put a template in quotes, as in `naming: "{{stem}}"`, or give '
            "`function`"
        )
    if isinstance(lists := rest.get("lists"), list) and any(map(_names_function, lists)):
        own_lists = ((at, one) for at, one in enumerate(lists) if _names_function(one))
        calls = [validate(one, Call, f"{where}.lists[{at}]") for at, one in own_lists]
        target = msgspec.structs.replace(target, list_functions=calls)
        rest["lists"] = [one for one in lists if not _names_function(one)]
    format_keys: dict[str, Any] = {}
    known = COMMON_KEYS - {"routes"}
    # A target that overrides its format inherits the old format's keys, so accept any format's.
    for name in (target.format, *plugin_names("tensorbake.formats")):
        model = format_class(find_format(name, where)).Keys
        own = {key: rest.pop(key) for key in model.__struct_fields__ if key in rest}
        given = msgspec.to_builtins(validate(own, model, where))
        defaults = {field.name: field.default for field in msgspec.structs.fields(model)}
        format_keys |= {key: value for key, value in given.items() if value != defaults[key]}
        known.update(model.__struct_fields__)
        if not rest:
            return msgspec.structs.replace(target, format_keys=format_keys)
    raise UserError(f"{where}: unknown key `{min(rest)}`. {suggest(min(rest), known)}")


def _names_function(value: object) -> bool:
    return isinstance(value, Mapping) and "function" in value


def _check_name(config: Config, name: str, where: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,199}", name, re.ASCII):
        raise UserError(
            f"{where}: a target's name, like an evaluation's, holds only letters, digits, `_`, "
            "`-` and `.`"
        )
    if name in rule_names(config):
        raise UserError(f"{where}: the workflow has a rule of this name. Choose another.")


def _check_evaluation(config: Config, name: str, evaluation: Evaluation) -> None:
    where = f"evaluations.{name}"
    _check_name(config, name, where)
    if name in config.targets:
        raise UserError(f"{where}: a target has this name. Choose another.")
    if evaluation.target not in config.targets:
        hint = suggest(evaluation.target, config.targets)
        raise UserError(f"{where}: unknown target `{evaluation.target}`. {hint}")
    if (kind := config.targets[evaluation.target].format) not in ("bin", "npy"):
        raise UserError(f"{where}: its target needs the format `bin` or `npy`, not `{kind}`")


def _check_target(config: Config, name: str, target: Target) -> None:
    where = f"targets.{name}"
    _check_name(config, name, where)
    _check_exclusions(config, name)
    for key, tensor in target.tensors.items():
        if tensor.recipe is not None:
            recipe_steps(config, tensor.recipe, f"{where}.tensors.{key}")
    if target.mmocr_config is not None:
        return
    if target.dataset not in config.datasets:
        hint = suggest(str(target.dataset), config.datasets)
        raise UserError(f"{where}: unknown dataset `{target.dataset}`. {hint}")
    if target.recipe is not None:
        recipe_steps(config, target.recipe, where)


def _check_exclusions(config: Config, name: str) -> None:
    pending, seen = [name], set()
    while pending:
        subset = config.targets[current := pending.pop()].subset
        where = f"targets.{current}.subset.exclude"
        for other in subset.excluded if subset else ():
            if other not in config.targets:
                hint = suggest(other, config.targets)
                raise UserError(f"{where}: unknown target `{other}`. {hint}")
            if other == name:
                raise UserError(f"{where}: `{other}` would come to exclude itself")
            if other not in seen:
                seen.add(other)
                pending.append(other)


def refuse_urls(settings: object, where: str = "") -> None:
    """Refuse URLs under keys that need a local path. Call this before paths are normalised."""
    if isinstance(settings, list):
        for index, item in enumerate(settings):
            refuse_urls(item, f"{where}[{index}]")
    elif isinstance(settings, Mapping):
        local = _LOCAL_KEYS.get(where.partition(".")[0], set())
        local = local | _CODE_KEYS if "function" in settings else local
        for key, value in settings.items():
            place = f"{where}.{key}".lstrip(".")
            if key in local:
                refuse_url(value, f"`{place}`", _ADVICE.get(place, ""))
            if key not in _FREE_KEYS:
                refuse_urls(value, place)


def check_dataset_urls(keys: Mapping[str, Any], where: str, opens_files_itself: bool) -> None:
    if opens_files_itself:
        refuse_url(keys.get("path"), f"`{where}.path`, with `kind: {keys['kind']}`,")
        return
    for key in _DATASET_KEYS:
        for value in given if isinstance(given := keys.get(key), list) else [given]:
            check_url(str(value), f"{where}.{key}")


def check_uploads(config: Config) -> None:
    places = {}
    for name, target in config.targets.items():
        if target.upload is None:
            continue
        check_url(target.upload, where := f"targets.{name}.upload")
        if not is_url(target.upload) or (url := parse_url(target.upload)).is_web:
            raise UserError(f"{where}: expected a URL such as `s3://bucket/prefix`")
        places[name] = url
    for (name, url), (other, its_url) in combinations(places.items(), 2):
        if url.holds(its_url) or its_url.holds(url):
            raise UserError(
                f"the targets `{name}` and `{other}` would both be uploaded into "
                f"{min(url, its_url)}. Give each a prefix of its own."
            )
