"""Get a model's JSON settings from a file or from the Hugging Face Hub."""

import json
import re
from pathlib import Path
from typing import Any

from tensorbake.errors import UserError


class NoExactRecipe(Exception):
    """The settings ask for something that no recipe gives byte for byte."""


class NotFetched(UserError):
    """The Hub did not give a file. `is_absent` is True only if the Hub said it does not exist."""

    is_absent = False


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())  # From bytes, json detects UTF-16 and BOMs.
        json.dumps(config, ensure_ascii=False).encode()  # This fails on a lone surrogate.
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not JSON: {error}") from None
    if not isinstance(config, dict):
        raise UserError(f"{path}: expected a JSON object")
    return config


def fetch_config(repository: str, file: str) -> dict[str, Any]:
    """`repository` is OWNER/NAME, or OWNER/NAME@REVISION."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    name, _, revision = repository.partition("@")
    disable_progress_bars()
    try:
        path = hf_hub_download(name, file, revision=revision or None)
    except Exception as error:  # The Hub library's error types vary by version.
        # The further lines hold the Hub's advice, such as how to get access to a gated model.
        lines = re.sub(r"\(Request ID.*?\)", "", str(error)).splitlines()
        cause = "\n".join(filter(None, map(str.strip, lines)))
        failure = NotFetched(
            f"cannot get {file} of `{repository}` from the Hugging Face Hub: {cause}\n"
            "Check the name, or give the path of a copy of that file."
        )
        failure.is_absent = getattr(getattr(error, "response", None), "status_code", 0) == 404
        raise failure from None
    return read_config(Path(path))
