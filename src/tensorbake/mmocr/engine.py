"""The pipeline that runs real MMOCR. Only `prepare` needs MMOCR's environment."""

from __future__ import annotations

import ast
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorbake.errors import UserError
from tensorbake.imaging import ImageArray, Size
from tensorbake.mmocr.evaluation import MmocrTestSetup, flatten, type_of
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.support.digests import digest, fingerprint
from tensorbake.support.limits import Limits

if TYPE_CHECKING:
    from tensorbake.mmocr.runner import MmocrRunner

# Raise it when the same config and libraries would give other bytes or metadata.
VERSION = 1
# What envs/mmocr0.yaml and envs/mmocr1.yaml install.
LIBRARIES = {
    0: {"mmocr": "0.6.3", "mmdet": "2.28.2", "mmcv": "1.7.1", "torch": "1.13.1", "cv2": "4.7"},
    1: {"mmocr": "1.0.1", "mmdet": "3.1.0", "mmcv": "2.0.1", "torch": "2.0", "cv2": "4.11"},
}
_TYPICAL_WORD_BYTES, _TYPICAL_SCENE_BYTES = 4 * 3 * 48 * 160, 4 * 3 * 1024 * 1824


class MmocrPipeline(Pipeline):
    """Runs MMOCR. The spec holds transforms as Python literals, to keep tuples and lists apart."""

    layout = "chw"

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._spec = dict(spec)
        self.environment = f"mmocr{spec['version']}"
        self.dtype = spec["dtype"]
        self._runner: MmocrRunner | None = None

    @classmethod
    def of(cls, evaluation: MmocrTestSetup, config: Path) -> MmocrPipeline:
        return cls(
            {
                "engine": "mmocr",
                "version": evaluation.version,
                "libraries": LIBRARIES[evaluation.version],
                "imports": {name: _digest_of_module(name) for name in evaluation.imports},
                "decoded_as": evaluation.decoded_as,
                "pipeline": [_literal(transform, config) for transform in evaluation.pipeline],
                "preprocessor": _literal(evaluation.preprocessor, config),
                "dtype": "float32" if _gives_floats(evaluation) else "uint8",
            }
        )

    @property
    def spec(self) -> dict[str, Any]:
        return self._spec

    def prepare_key(self) -> str:
        return fingerprint(VERSION, self.spec)

    def finish_key(self) -> str:
        return fingerprint(self.prepare_key(), "finish")

    def estimate_bytes(self, size: Size | None = None) -> tuple[int, int]:
        text = " ".join(self.spec["pipeline"])
        is_word = "ResizeOCR" in text or "PackTextRecogInputs" in text
        typical = _TYPICAL_WORD_BYTES if is_word else _TYPICAL_SCENE_BYTES
        return typical, typical

    def prepare(self, data: bytes, limits: Limits) -> ImageArray:
        from tensorbake.mmocr.runner import MmocrRunner

        self._runner = self._runner or MmocrRunner(self.spec)
        return self._runner.run(data, limits)


def from_spec(spec: Mapping[str, Any]) -> MmocrPipeline:
    return MmocrPipeline(spec)


def _literal(settings: object, config: Path) -> str:
    text = repr(settings)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise UserError(f"{config}: only plain values can be passed on to MMOCR: {text}") from None
    return text


def _gives_floats(evaluation: MmocrTestSetup) -> bool:
    """Predict whether the tensors are floats, for planning. The job checks the prediction."""
    return evaluation.preprocessor is not None or any(
        transform.get("to_float32")
        or "Normalize" in (name := type_of(transform))
        or name == "ToTensorOCR"
        or (name.endswith("FormatBundle") and transform.get("img_to_float", True))
        for transform in flatten(evaluation.pipeline)
    )


def _digest_of_module(name: str) -> str | None:
    """The digest of a module in the working directory, so that editing a transform rebuilds."""
    path = Path(name.replace(".", os.sep))
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    code = [file.read_bytes() for file in files if file.is_file()]
    return digest(b"\0".join(code)) if code else None
