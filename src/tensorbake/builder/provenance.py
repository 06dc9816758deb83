"""`provenance.json`: what a target was made from, and with what."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from tensorbake.builder.outputs.folder import FORMAT_VERSION, PROVENANCE
from tensorbake.builder.records import Build, Validation
from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.tensors import MAIN, TensorDefinition
from tensorbake.support import versions
from tensorbake.version import __version__

LIBRARIES = ("pillow", "opencv", "simplejpeg")

# These settings say where things lie and how they are cached, or are recorded separately. No output
# may hold a path.
LEFT_OUT = {"dataset", "recipe", "tensors", "mmocr_config", "model", "cache", "routes", "upload"}


def library_versions() -> dict[str, str]:
    return {"tensorbake": __version__} | {name: versions.installed(name) for name in LIBRARIES}


def provenance(
    build: Build, main: Pipeline, validation: Validation, input_digest: str, dropped: list[str]
) -> dict[str, Any]:
    settings = msgspec.to_builtins(build.target)
    settings |= settings.pop("format_keys", {})
    if listed := settings.get("subset", {}).get("list"):
        settings["subset"]["list"] = os.path.basename(listed)
    if functions := settings.pop("list_functions", None):
        settings["lists"] = [*settings.get("lists", ()), *map(_plain_call, functions)]
    if isinstance(settings.get("naming"), dict):
        settings["naming"] = _plain_call(settings["naming"])
    dataset = {"kind": build.dataset["kind"], "demo": build.demo_job is not None}
    spec, dtypes = dict(main.spec), {variant[MAIN].dtype for variant in validation.variants}
    further = {name: _described(spec) for name, spec in build.tensors.items() if name != MAIN}
    return {
        "format_version": FORMAT_VERSION,
        "dataset": dataset | _plain_call(build.dataset) if "function" in build.dataset else dataset,
        "target": {key: value for key, value in settings.items() if key not in LEFT_OUT},
        "recipe": _without_folders(spec.pop("steps")) if spec["engine"] == "recipe" else None,
        "pipeline": spec,
        "layout": main.layout,
        "dtype": dtypes.pop() if len(dtypes) == 1 else None,
        **({"tensors": further} if further else {}),
        **({"code": _code(build)} if build.code_files else {}),
        "classes": len(build.class_names) + build.target.label_offset
        if build.class_names
        else None,
        "samples": validation.counts,
        "skipped": len(validation.skipped),
        "dropped": dropped,
        "input_digest": f"xxh128:{input_digest}",
        "versions": library_versions(),
    }


def _described(spec: TensorDefinition) -> dict[str, Any]:
    if spec.pipeline is None:
        derived: dict[str, Any] = msgspec.to_builtins(spec.derived)
        return derived
    return {"source": spec.source, "recipe": _without_folders(spec.pipeline["steps"])}


def _without_folders(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def plain(name: str, keys: dict[str, Any]) -> dict[str, Any]:
        if name == "python":
            return _plain_call(keys)
        return (
            keys | {"size": _plain_call(keys["size"])}
            if name == "resize" and "size" in keys
            else keys
        )

    return [{name: plain(name, keys) for name, keys in step.items()} for step in steps]


def _plain_call(keys: dict[str, Any]) -> dict[str, Any]:
    """A call without its folders and `depends`. Its files are listed under `code` instead."""
    kept = {k: v for k, v in keys.items() if k in ("args", "takes", "with_sample", "geometry")}
    return {"function": keys["function"].rpartition("/")[2], **kept}


def _code(build: Build) -> list[str]:
    """The user's files that decided the outputs, as lines of a checksum file."""
    return sorted(
        f"{digest}  {os.path.basename(path)}" for path, digest in build.code_files.items()
    )


def read_provenance(folder: Path) -> dict[str, Any]:
    path = folder / PROVENANCE
    try:
        found: dict[str, Any] = json.loads(path.read_bytes())
        is_later = found["format_version"] > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{folder}: not a finished target, as {PROVENANCE} is missing") from None
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{path}: damaged") from None
    if is_later:
        raise UserError(f"{path}: written in a later format. Upgrade tensorbake to read it.")
    return found
