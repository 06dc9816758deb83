"""The conda environment that a target's jobs run in: one of ours, or the user's own."""

import os
import re
from pathlib import Path
from typing import Any

from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import CORE
from tensorbake.recipes.tensors import TensorSet
from tensorbake.support.digests import digest
from tensorbake.support.files import write_atomically
from tensorbake.support.installation import environment_file

# The names under which conda and pip offer a library that our jobs need.
ALIASES = re.compile(r"^(python-|py-)|(-contrib)?(-python)?(-headless)?$|(?<=^onnxruntime)-.*")


def is_users_own(environment: str) -> bool:
    return os.path.isabs(environment)


def environment_text(tensors: TensorSet) -> bytes:
    return environment_source(tensors.environment)


def environment_path(environment: str, base: str = CORE) -> Path:
    """The environment's file. A user's file is copied to `.snakemake/`, with `base` merged in."""
    if not is_users_own(environment):
        return environment_file(environment)
    text = environment_source(environment, base)
    path = Path(".snakemake", "tensorbake", f"{digest(text)[:16]}.yaml").absolute()
    if not path.exists():
        write_atomically(path, text)
    return path


def environment_source(environment: str, base: str = CORE) -> bytes:
    if not is_users_own(environment):
        return environment_file(environment).read_bytes()
    import yaml

    try:
        theirs = yaml.safe_load(Path(environment).read_bytes())
        conda, pip = _packages(theirs)
    except (yaml.YAMLError, LookupError, TypeError):
        raise UserError(
            f"{environment} is not a conda environment file with a list of `dependencies`"
        ) from None
    # The user's choice of a library wins, whichever installer it comes from.
    named = set(map(_library, conda + pip))
    our_conda, our_pip = _packages(yaml.safe_load(environment_file(base).read_bytes()))
    conda += [_loosened(spec) for spec in our_conda if _library(spec) not in named]
    pip += [_loosened(spec) for spec in our_pip if _library(spec) not in named]
    channels = list(dict.fromkeys([*(theirs.get("channels") or []), "conda-forge"]))
    merged = theirs | {"channels": channels, "dependencies": [*conda, {"pip": pip}]}
    return yaml.safe_dump(merged, sort_keys=False).encode()


def _packages(environment: Any) -> tuple[list[str], list[str]]:
    entries = environment["dependencies"]
    pip = [spec for entry in entries if isinstance(entry, dict) for spec in entry["pip"]]
    return [entry for entry in entries if not isinstance(entry, dict)], pip


def _library(requirement: str) -> str:
    name = re.split(r"[^\w.-]", requirement.rpartition("::")[2].strip())[0].lower()
    return name if name == "python" else ALIASES.sub("", name)


def _loosened(requirement: str) -> str:
    """Unpin Python, so that the user's libraries decide its version."""
    return "python>=3.10" if _library(requirement) == "python" else requirement
