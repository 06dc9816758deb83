"""What a detector of a dataset's kind is given, and what it gives back."""

from pathlib import Path
from typing import Any, NamedTuple

from tensorbake.datasets import Context
from tensorbake.sources.files import Files


class Finding(NamedTuple):
    settings: dict[str, Any]  # the dataset's config keys
    reason: str  # completes "because"


class Probe(NamedTuple):
    files: Files
    context: Context
    is_declared: bool  # whether the user has named the kind, so that doubt is no reason to stop

    @property
    def root(self) -> Path:
        return self.files.root
