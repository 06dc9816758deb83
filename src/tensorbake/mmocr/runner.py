"""Run a config's transforms and preprocessor on one image, with real mmocr, mmcv and torch."""

import ast
import importlib
import os
import random
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.imaging import ImageArray, memory
from tensorbake.imaging.decoding import DecodeRequest, decode
from tensorbake.mmocr.config import INHERITS
from tensorbake.mmocr.evaluation import Transform, flatten, type_of
from tensorbake.support.digests import digest
from tensorbake.support.installation import environment_file
from tensorbake.support.limits import Limits

_KEEP_GEOMETRY = (
    *("Load", "Pack", "Normalize", "ToTensor", "ImageToTensor", "Collect", "FixInvalidPolygon"),
    *("MultiScaleFlipAug", "MultiRotateAugOCR", "DefaultFormatBundle", "KIEFormatBundle"),
)
_RESIZES = ("Resize", "ResizeOCR", "RescaleToHeight", "ShortScaleAspectJitter")
_BYTES_PER_PIXEL = 24  # Two copies in float32.


class MmocrRunner:
    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._version: int = spec["version"]
        self._dtype: str = spec["dtype"]
        self._decoded_as: str | None = spec["decoded_as"]
        self._seen: dict[str, Any] = {}
        pipeline = [ast.literal_eval(text) for text in spec["pipeline"]]
        names = [type_of(transform) for transform in flatten(pipeline)]
        self._may_use_annotations = any("Annotations" in name for name in names[:-2])
        self._is_plain = _has_plain_geometry(pipeline)
        _check_libraries(spec["libraries"], self._version)
        try:
            sys.path.append(os.getcwd())
            for module in spec["imports"]:
                importlib.import_module(module)
            self._transform = _compose(self._observed(pipeline), self._version)
            self._preprocess = _build_preprocessor(ast.literal_eval(spec["preprocessor"]))
        except Exception as error:
            memory.raise_if_exhausted(error)
            raise UserError(f"MMOCR cannot build the config's pipeline: {_brief(error)}") from None

    def run(self, data: bytes, limits: Limits) -> ImageArray:
        # OpenCV fills in a truncated image and has no size limit, so our decoder checks first.
        request = DecodeRequest("opencv", "bgr", False, limits, [])
        size = decode(data, request).shape[:2]
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            tensor = memory.confirmed(lambda: self._tensor(data, file.name, size, corner=0))
            metadata = self._metadata(tensor.shape)
            if self._may_use_annotations and not np.array_equal(
                tensor,
                memory.confirmed(lambda: self._tensor(data, file.name, size, corner=1)),
                equal_nan=True,
            ):
                raise UserError(
                    "the config's test pipeline changes the image according to its annotations, "
                    "but a tensor may depend only on its image"
                )
        if tensor.dtype != self._dtype:
            raise UserError(f"the config's pipeline gives {tensor.dtype}, not {self._dtype}")
        return ImageArray(tensor, metadata, tuple(request.warnings))

    def _tensor(self, data: bytes, path: str, size: tuple[int, ...], corner: int) -> NDArray[Any]:
        import mmcv

        self._seen.clear()
        _seed(int(digest(data)[:8], 16))
        results = _results(self._version, path, size, corner)
        cause = "MMOCR's pipeline rejected it"
        try:
            if self._decoded_as:
                results["img"] = mmcv.imfrombytes(data, flag=self._decoded_as)
            if (output := self._transform(results)) is not None:
                return self._unpack(output)
        except Exception as error:
            _raise_if_passing(error)
            cause = f"MMOCR's pipeline failed: {_brief(error)}"
        # MMOCR's loaders treat a lack of memory like a bad image, so the cause is uncertain.
        raise memory.UnexplainedFailure(cause, size[0] * size[1] * _BYTES_PER_PIXEL)

    def _unpack(self, output: dict[str, Any]) -> NDArray[Any]:
        import torch

        if self._preprocess:
            # A batch of one, as mmengine's `pseudo_collate` makes it.
            batch = {key: [_first(value)] for key, value in output.items()}
            tensor = self._preprocess(batch, False)["inputs"][0]
        else:
            tensor = _first(output["inputs" if self._version else "img"])
        tensor = getattr(tensor, "_data", tensor)  # 0.x may wrap it in a DataContainer
        if not isinstance(tensor, torch.Tensor) or tensor.dim() != 3:
            raise TypeError("its result is not a tensor of (channels, height, width)")
        return np.ascontiguousarray(tensor.numpy())

    def _observed(self, pipeline: list[Transform]) -> list[Any]:
        """The pipeline with an observer before its last transform, which discards the shapes."""

        def observe(results: dict[str, Any]) -> dict[str, Any]:
            if not self._seen:  # later calls are for further augmentations
                self._seen.update(results)
            return results

        *before, last = pipeline
        if type_of(last) in ("MultiScaleFlipAug", "MultiRotateAugOCR"):
            return [*before, {**last, "transforms": self._observed(last["transforms"])}]
        return [*before, observe, last]

    def _metadata(self, shape: tuple[int, ...]) -> dict[str, Any]:
        channels, *padded = shape
        original = [int(side) for side in self._seen.get("ori_shape", padded)[:2]]
        height, width = (int(side) for side in self._seen.get("img_shape", padded)[:2])
        if self._version and "pad_shape" in self._seen:
            # mmcv 2 overwrites `img_shape` when it pads.
            if self._is_plain and "scale_factor" in self._seen:
                x, y = self._seen["scale_factor"]
                height, width = round(original[0] * y), round(original[1] * x)
            else:
                width = round(width * self._seen.get("valid_ratio", 1))
        x, y = width / original[1], height / original[0]
        mapping = {
            "scale": {"x": x, "y": y},
            "offset": {"x": 0.0, "y": 0.0},
            "padding": {
                "top": 0,
                "left": 0,
                "bottom": padded[0] - height,
                "right": padded[1] - width,
            },
        }
        return {
            "ori_shape": [*original, channels],
            "img_shape": [height, width, channels],
            "scale_factor": [x, y],
            # After an unknown transform, the geometry is null rather than guessed.
            **(mapping if self._is_plain else dict.fromkeys(mapping)),
            "valid_ratio": width / padded[1],
        }


def _has_plain_geometry(pipeline: list[Transform]) -> bool:
    """Whether the pipeline has at most one resize, and then pads at the right and bottom."""
    names = [type_of(t) for t in flatten(pipeline) if not _never_flips(t)]
    moves = [name for name in names if not name.startswith(_KEEP_GEOMETRY)]
    if moves and moves[0] in _RESIZES:
        del moves[0]
    return all(name in ("Pad", "PadToWidth") for name in moves)


def _never_flips(transform: Transform) -> bool:
    chance = transform.get("flip_ratio") or transform.get("prob")
    return type_of(transform) == "RandomFlip" and not chance


def _check_libraries(wanted: dict[str, str], version: int) -> None:
    """Refuse other library versions than `wanted`, as those versions are in the cache key."""
    advice = f"Add `--sdm conda`, or use the environment of {environment_file(f'mmocr{version}')}."
    for name, release in wanted.items():
        try:
            found = str(importlib.import_module(name).__version__)
        except Exception as error:
            memory.raise_if_exhausted(error)
            raise UserError(f"this config needs {name} {release}: {error}. {advice}") from None
        if not f"{found.partition('+')[0]}.".startswith(f"{release}."):
            raise UserError(f"this config needs {name} {release}, not {found}. {advice}")


def _compose(pipeline: list[Any], version: int) -> Callable[[dict[str, Any]], Any]:
    import cv2
    import torch

    # A job has one core.
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    importlib.import_module("mmocr.datasets")  # registers the transforms
    if version:
        importlib.import_module("mmengine.registry").init_default_scope("mmocr")
    home = importlib.import_module("mmengine.dataset" if version else "mmdet.datasets.pipelines")
    composed: Callable[[dict[str, Any]], Any] = home.Compose(pipeline)
    return composed


def _build_preprocessor(settings: Transform | None) -> Any:
    if settings is None:
        return None
    from mmengine import Config
    from mmocr.registry import MODELS

    if base := settings.pop(INHERITS, None):
        inherited = Config.fromstring(f"_base_ = {base!r}", ".py").model.data_preprocessor
        settings = {**inherited, **settings}
    return MODELS.build({"type": "ImgDataPreprocessor", **settings})


def _results(version: int, path: str, size: tuple[int, ...], corner: int) -> dict[str, Any]:
    """The `results` that a dataset gives its pipeline, with a dummy word in one of two corners."""
    height, width = size
    left, top = corner * width * 0.75, corner * height * 0.75
    right, bottom = left + width / 4, top + height / 4
    box, polygon = [left, top, right, bottom], [left, top, right, top, right, bottom, left, bottom]
    text = "a" * (corner + 1)
    if version:
        word = {"bbox": box, "polygon": polygon, "text": text, "ignore": False}
        return {"img_path": path, "instances": [{**word, "bbox_label": 0, "edge_label": 0}]}
    return {
        "img_prefix": None,
        "img_info": {"filename": path, "height": height, "width": width, "text": text},
        "text": text,
        "ori_texts": [text],
        "ann_info": {
            "bboxes": np.array([box], np.float32),
            "labels": np.zeros(1, np.int64),
            "masks": [[polygon]],
            "relations": np.zeros((1, 1, 5), np.float32),
            "texts": np.zeros((1, 1), np.int32),
        },
        **{f"{kind}_fields": [] for kind in ("bbox", "mask", "seg")},
    }


def _seed(seed: int) -> None:
    """Seed every generator, so that a random transform treats an image alike in every build."""
    import torch

    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    if imgaug := sys.modules.get("imgaug"):
        imgaug.seed(seed)


def _first(value: Any) -> Any:
    """The first augmentation, where there are several."""
    while isinstance(value, list):
        value = value[0]
    return value


def _raise_if_passing(error: BaseException | None) -> None:
    """Raise if `error` wraps a lack of memory or a failed read: the image is not at fault."""
    seen = []
    while isinstance(error, Exception) and error not in seen:
        memory.raise_if_exhausted(error)
        if isinstance(error, OSError) and error.errno:
            raise error
        seen.append(error)
        error = error.__cause__ or error.__context__


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
