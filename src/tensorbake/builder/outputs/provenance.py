"""`provenance.json`: what a target was made from, and with what."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from tensorbake import __version__
from tensorbake.builder.outputs.folder import FORMAT_VERSION, PROVENANCE
from tensorbake.builder.records import Build, Screening
from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.support import versions

LIBRARIES = ("pillow", "opencv", "simplejpeg")

# Where things lie is no part of what they are, and no output holds a path.
PLACES = {"dataset", "recipe", "mmocr_config", "routes"}


def library_versions() -> dict[str, str]:
    return {"tensorbake": __version__} | {name: versions.installed(name) for name in LIBRARIES}


def provenance(
    build: Build, pipeline: Pipeline, screening: Screening, input_digest: str, dropped: list[str]
) -> dict[str, Any]:
    settings = {k: v for k, v in msgspec.to_builtins(build.target).items() if k not in PLACES}
    if listed := settings.get("subset", {}).get("list"):
        settings["subset"]["list"] = os.path.basename(listed)
    spec = dict(pipeline.spec)
    return {
        "format_version": FORMAT_VERSION,
        "dataset": {"kind": build.dataset["kind"], "demo": build.demo_job is not None},
        "target": settings,
        "recipe": spec.pop("steps") if spec["engine"] == "recipe" else None,
        "pipeline": spec,
        "layout": pipeline.layout,
        "dtype": pipeline.dtype,
        "samples": screening.counts,
        "skipped": len(screening.skipped),
        "dropped": dropped,
        "input_digest": f"xxh128:{input_digest}",
        "versions": library_versions(),
    }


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
