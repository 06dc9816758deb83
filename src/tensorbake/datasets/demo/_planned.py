"""Samples of files that are yet to be generated."""

import os
from pathlib import Path
from typing import Any

from tensorbake.samples import Sample

# Used as the stamp of every demo file, so raise it whenever a generator's output changes.
VERSION = 1


def planned(source: str, container: Path, **fields: Any) -> Sample:
    return Sample(source, "named", os.fsencode(container), VERSION, **fields)
