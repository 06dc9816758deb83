"""Samples of files that are yet to be generated."""

import os
from pathlib import Path
from typing import Any

from tensorbake.samples import Sample

# Stands for a file's stamp, so raise it whenever a generator would write other bytes.
VERSION = 1


def planned(source: str, container: Path, **fields: Any) -> Sample:
    return Sample(source, "named", os.fsencode(container), VERSION, **fields)
