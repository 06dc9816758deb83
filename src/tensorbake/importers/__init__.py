"""Translate a model's preprocessing settings into a recipe."""

import os
from pathlib import Path
from typing import Any

from tensorbake.errors import UserError
from tensorbake.importers import huggingface, timm
from tensorbake.importers.configs import NoExactRecipe, NotFetched, fetch_config, read_config
from tensorbake.recipes.recipe import compile_recipe

SCHEMES = ("timm", "hf", "mmocr")
# transformers 5 nests the image processor's settings in processor_config.json, and prefers them to
# preprocessor_config.json.
NESTING, NESTED_KEY, PLAIN = "processor_config.json", "image_processor", "preprocessor_config.json"


def import_recipe(
    source: str, backend: str | None = None, test_size: bool = False, passes: str | None = None
) -> tuple[list[dict[str, Any]], list[str]]:
    """The resolved steps, and notes on what exactly they equal."""
    scheme, _, name = source.partition(":")
    if scheme not in SCHEMES:
        scheme, name = "", source
        if not os.path.exists(os.path.expanduser(name)):
            raise UserError(
                f"{source}: no such file. Name a model as timm:NAME or hf:NAME, or one of the "
                "presets that `tensorbake recipes` lists."
            )
    if not name:
        raise UserError(f"{source}: a name or a path must follow the colon")
    notes: list[str] = []
    if scheme == "mmocr":
        from tensorbake.mmocr import native_steps

        _refuse_options(scheme, backend, test_size)
        return _finish(native_steps(Path(name)), source, passes, notes), notes

    config = _load(scheme, name, notes)
    scheme = "timm" if timm.recognises(config) else scheme or "hf"
    _refuse_options(scheme, backend, test_size)
    try:
        if scheme == "timm":
            steps = timm.translate(config, test_size, notes)
        else:
            steps = huggingface.translate(config, backend or "pil", notes)
    except NoExactRecipe as reason:
        raise UserError(
            f"{source} cannot be matched exactly: {reason}. "
            "`tensorbake match` finds the nearest recipe from an image and its tensor."
        ) from None
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    return _finish(steps, source, passes, notes), notes


def _finish(
    steps: list[dict[str, Any]], source: str, passes: str | None, notes: list[str]
) -> list[dict[str, Any]]:
    every = [keys for step in steps for keys in step.values()]
    resizes = [keys for keys in every if keys.get("filter", "").startswith("pillow-")]
    if passes and not resizes:
        raise UserError("--passes goes with a model whose recipe has a `pillow-` filter")
    for keys in resizes:
        keys["passes"] = passes
    if not passes and any(keys["filter"] != "pillow-nearest" for keys in resizes):
        notes.append(
            "these are the bytes of Pillow 12. Pillow 13 resizes some upright images' height "
            "first: for its bytes, add --passes pillow-13."
        )
    resolved = compile_recipe(steps, source).steps
    # Keep a `python` step as it was given: its resolved keys are of no use to a reader.
    return [given if "python" in given else one for given, one in zip(steps, resolved, strict=True)]


def _load(scheme: str, name: str, notes: list[str]) -> dict[str, Any]:
    path = Path(os.path.expanduser(name))
    is_local = os.path.exists(path) or path.suffix == ".json"
    if is_local:
        config = _read_local(scheme, path, notes)
    elif scheme == "timm" or name.startswith("timm/"):
        return timm.fetch(name)
    else:
        config = _fetch_processor(name, notes)
    if scheme != "timm" and not timm.recognises(config) and not huggingface.processor_name(config):
        # Old checkpoints do not name their processor, so it is inferred from `model_type`.
        beside = (path if path.is_dir() else path.parent) / "config.json"
        if not is_local:
            config["model_type"] = fetch_config(name, "config.json").get("model_type")
        elif beside.exists():
            config["model_type"] = read_config(beside).get("model_type")
    return config


def _read_local(scheme: str, path: Path, notes: list[str]) -> dict[str, Any]:
    if not path.is_dir():
        config = read_config(path)
        if path.name == PLAIN and _nested_beside(path.parent) not in (None, config):
            notes.append(f"the {NESTING} beside it has other settings, which win for the folder")
        return _nested(config) or config
    if scheme != "timm" and (nested := _nested_beside(path)):
        return nested
    files = [path / file for file in ([] if scheme == "timm" else [PLAIN]) + ["config.json"]]
    return read_config(next((file for file in files if file.exists()), files[0]))


def _fetch_processor(name: str, notes: list[str]) -> dict[str, Any]:
    try:
        if nested := _nested(fetch_config(name, NESTING)):
            return nested
    except NotFetched as failure:
        if not failure.is_absent:
            notes.append(
                f"the Hub did not say whether it has a {NESTING}, whose settings would win"
            )
    return fetch_config(name, PLAIN)


def _nested_beside(folder: Path) -> dict[str, Any] | None:
    return _nested(read_config(folder / NESTING)) if (folder / NESTING).exists() else None


def _nested(config: dict[str, Any]) -> dict[str, Any] | None:
    nested = config.get(NESTED_KEY)
    return nested if isinstance(nested, dict) else None


def _refuse_options(scheme: str, backend: str | None, test_size: bool) -> None:
    if backend and scheme != "hf":
        raise UserError("--backend goes with a transformers model")
    if test_size and scheme != "timm":
        raise UserError("--test-size goes with a timm model")
