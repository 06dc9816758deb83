"""Translate a model's preprocessing settings into a recipe."""

from pathlib import Path
from typing import Any

from tensorbake.errors import UserError
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.tools.importers import huggingface, timm
from tensorbake.tools.importers.configs import Inexact, fetch_config, read_config

SCHEMES = ("timm", "hf", "mmocr")


def import_recipe(
    source: str, backend: str | None = None, test_size: bool = False
) -> tuple[list[dict[str, Any]], list[str]]:
    """The resolved steps, and notes on what exactly they equal."""
    scheme, _, name = source.partition(":")
    if scheme not in SCHEMES:
        scheme, name = "", source
        if not Path(name).exists():
            raise UserError(f"{source}: no such file. Name a model as timm:NAME or hf:NAME.")
    if not name:
        raise UserError(f"{source}: a name or a path must follow the colon")
    notes: list[str] = []
    if scheme == "mmocr":
        from tensorbake.mmocr import native_steps

        _refuse_options(scheme, backend, test_size)
        return compile_recipe(native_steps(Path(name)), source).steps, notes

    config = _load(scheme, name)
    scheme = "timm" if timm.recognises(config) else scheme or "hf"
    _refuse_options(scheme, backend, test_size)
    try:
        if scheme == "timm":
            steps = timm.translate(config, test_size, notes)
        else:
            steps = huggingface.translate(config, backend or "pil", notes)
    except Inexact as reason:
        raise UserError(
            f"{source} cannot be matched exactly: {reason}. "
            "`tensorbake match` finds the nearest recipe from an image and its tensor."
        ) from None
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    return compile_recipe(steps, source).steps, notes


def _load(scheme: str, name: str) -> dict[str, Any]:
    files = ["config.json"] if scheme == "timm" else ["preprocessor_config.json", "config.json"]
    path = Path(name).expanduser()
    if path.is_dir():
        found = [path / file for file in files if (path / file).exists()]
        config = read_config(found[0] if found else path / files[0])
    elif path.exists() or path.suffix == ".json":
        config = read_config(path)
    elif scheme == "timm" or name.startswith("timm/"):
        return fetch_config(timm.repository(name), "config.json")
    else:
        config = fetch_config(name, files[0])
    if scheme != "timm" and not timm.recognises(config) and not huggingface.processor_name(config):
        # Old checkpoints leave their processor to be implied by the model's type.
        beside = (path if path.is_dir() else path.parent) / "config.json"
        if beside.exists() and path.exists():
            config["model_type"] = read_config(beside).get("model_type")
        elif not path.exists():
            config["model_type"] = fetch_config(name, "config.json").get("model_type")
    return config


def _refuse_options(scheme: str, backend: str | None, test_size: bool) -> None:
    if backend and scheme != "hf":
        raise UserError("--backend goes with a transformers model")
    if test_size and scheme != "timm":
        raise UserError("--test-size goes with a timm model")
