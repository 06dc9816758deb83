"""Drop-in commands. Each module turns one script's flags into an ordinary dataset and target."""

from pathlib import Path
from typing import Any, NamedTuple


class Translation(NamedTuple):
    dataset: dict[str, Any] | None  # known to the target as `source`
    target: dict[str, Any]
    routes: dict[str, Path]  # see `outputs.folder.Folder`; the main destination comes first
