"""The `parity` target: hold our tensors against real torchvision, mmcv and MMOCR.

`requests` chooses the samples and the library, `libraries` computes with it in its own
environment, and `jobs` compares.
"""

from pathlib import Path
from typing import Any

from msgspec import Struct

from tensorbake.samples import Sample
from tensorbake.support.limits import Limits


class ParityRequest(Struct):
    library: str  # torchvision, mmcv or mmocr
    environment: str
    pipeline: dict[str, Any]  # ours
    mmocr_pipeline: dict[str, Any] | None
    samples: list[Sample]
    limits: Limits


class ReferenceTensor(Struct):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


class Reference(Struct):
    versions: str
    tensors: list[ReferenceTensor | str]  # or why the library gave none


def request_of(output: Path) -> Path:
    """Both rules' outputs lie beside their request."""
    return output.with_name("request")
