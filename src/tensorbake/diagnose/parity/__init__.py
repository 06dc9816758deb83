"""The `parity` target: compare our tensors with those of real torchvision, mmcv and MMOCR.

`requests` chooses the samples and the library, `libraries` computes the reference tensors in that
library's environment, and `jobs` compares them.
"""

from pathlib import Path
from typing import Any

from msgspec import Struct

from tensorbake.samples import Sample
from tensorbake.support.limits import Limits


class ParityRequest(Struct):
    library: str  # torchvision, mmcv or mmocr
    environment: str
    pipeline: dict[str, Any]  # the spec of tensorbake's pipeline
    mmocr_pipeline: dict[str, Any] | None
    samples: list[Sample]
    limits: Limits


class ReferenceTensor(Struct):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


class Reference(Struct):
    versions: str
    tensors: list[ReferenceTensor | str]  # A string says why the library gave no tensor.


def request_of(output: Path) -> Path:
    """The request file for an output of either `parity` rule, which is in the same folder."""
    return output.with_name("request")
