"""What a config says about testing: its image sets, their pipeline and the model's preprocessor."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from tensorbake.errors import UserError
from tensorbake.mmocr.config import read_config

Transform = dict[str, Any]

_CONCATENATIONS = ("UniformConcatDataset", "ConcatDataset")
_REPETITIONS = ("RepeatDataset", "ClassBalancedDataset")
# The dataset types known to pass an image to their pipeline as it is stored.
_DATASETS = {
    *("OCRDataset", "OCRSegDataset", "TextDetDataset", "IcdarDataset", "CocoDataset"),
    *("KIEDataset", "OpensetKIEDataset", "WildReceiptDataset"),
    *("RecogTextDataset", "RecogLMDBDataset"),
}


class LineParser(NamedTuple):
    """How `LineStrParser` splits a line."""

    separator: str
    name: int
    text: int | None


class ImageSet(Struct, frozen=True):
    annotations: str
    folder: str  # the folder that the annotations' names are relative to
    columns: LineParser | None = None
    indices: slice | tuple[int, ...] = ()  # empty: all
    share: float = 1.0  # the fraction of the images to take, from the start


class MmocrTestSetup(NamedTuple):
    version: int  # MMOCR's major version
    sets: tuple[ImageSet, ...]
    pipeline: list[Transform]
    preprocessor: Transform | None  # 1.x only
    decoded_as: str | None  # mmcv's decoding flag, if the dataset decodes, not the pipeline
    imports: tuple[str, ...]  # modules that register further transforms


def read_evaluation(path: Path) -> MmocrTestSetup:
    config = read_config(path)
    try:
        return _evaluation(config)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except KeyError as error:
        raise UserError(f"{path}: its test settings lack the key {error}") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"{path}: its test settings are not as MMOCR takes them: {error}") from None


def type_of(settings: dict[str, Any]) -> str:
    return str(settings["type"]).removeprefix("mmocr.")


def flatten(pipeline: list[Transform]) -> Iterator[Transform]:
    """Every transform, with each wrapper followed by the transforms inside it."""
    for transform in pipeline:
        yield transform
        if isinstance(inner := transform.get("transforms"), list):
            yield from flatten([item for item in inner if isinstance(item, dict)])


def _evaluation(config: dict[str, Any]) -> MmocrTestSetup:
    if loader := config.get("test_dataloader"):
        version, root = 1, loader["dataset"]
    elif root := (config.get("data") or {}).get("test"):
        version = 0
    else:
        raise UserError("it has no test set: neither `test_dataloader` (1.x) nor `data.test` (0.x)")
    leaves = list(_leaves(root, version))
    if not leaves:
        raise UserError("its list of test sets is empty")
    pipeline = [dict(transform) for transform in leaves[0].get("pipeline") or []]
    if not pipeline:
        raise UserError("its test set has no pipeline")
    if not any("LoadImage" in name for name in [type_of(t) for t in flatten(pipeline)]):
        raise UserError("its test pipeline loads no image, so there is no tensor to write")
    decoded_as = _decoded_as(leaves[0])
    if any(
        (list(leaf["pipeline"]), _decoded_as(leaf)) != (pipeline, decoded_as) for leaf in leaves
    ):
        raise UserError("its test sets have different pipelines. Give each a config and a target.")
    if type_of(pipeline[0]) == "LoadImageFromLMDB":
        # Our dataset fetches the bytes, and both loaders decode them with the same call.
        pipeline[0]["type"] = "LoadImageFromFile"
    imports = (config.get("custom_imports") or {}).get("imports") or ()
    return MmocrTestSetup(
        version,
        tuple(_image_set(leaf, version) for leaf in leaves),
        pipeline,
        _preprocessor(config) if version else None,
        decoded_as,
        (imports,) if isinstance(imports, str) else tuple(imports),
    )


def _leaves(dataset: Any, version: int) -> Iterator[dict[str, Any]]:
    """The datasets inside any wrappers, each with the pipeline that it ends up with."""
    if isinstance(dataset, list | tuple):
        for item in dataset:
            yield from _leaves(item, version)
    elif type_of(dataset) in _REPETITIONS:
        yield from _leaves(dataset["dataset"], version)
    elif type_of(dataset) in _CONCATENATIONS:
        shared = dataset.get("pipeline")
        groups = [(dataset["datasets"], shared)]
        if shared and isinstance(shared[0], list):
            groups = list(zip(dataset["datasets"], shared, strict=True))
        for group, pipeline in groups:
            for leaf in _leaves(group, version):
                if pipeline and leaf.get("pipeline") and not dataset.get("force_apply"):
                    if version:
                        raise UserError("a test set has two pipelines, and no `force_apply=True`")
                    yield leaf
                else:
                    yield {**leaf, "pipeline": pipeline or leaf.get("pipeline")}
    elif isinstance(files := dataset.get("ann_file"), list | tuple):
        prefix = dataset.get("img_prefix")
        prefixes = prefix if isinstance(prefix, list | tuple) else [prefix] * len(files)
        for file, folder in zip(files, prefixes, strict=True):
            yield {**dataset, "ann_file": file, "img_prefix": folder}
    else:
        yield dataset


def _decoded_as(dataset: dict[str, Any]) -> str | None:
    is_lmdb = type_of(dataset) == "RecogLMDBDataset"
    return str(dataset.get("img_color_type", "color")) if is_lmdb else None


def _image_set(dataset: dict[str, Any], version: int) -> ImageSet:
    if type_of(dataset) not in _DATASETS:
        raise UserError(f"the images of a `{type_of(dataset)}` cannot be listed without running it")
    root = dataset.get("data_root") or ""
    loader = dataset.get("loader") or {}
    if version:
        prefix = (dataset.get("data_prefix") or {}).get("img_path")
    else:
        prefix = dataset.get("img_prefix")
    return ImageSet(
        os.path.join(root, dataset["ann_file"]),
        os.path.join(root, prefix or ""),
        _columns(dataset.get("parser_cfg") or loader.get("parser")),
        _indices(dataset),
        min(1.0, loader.get("repeat", 1)),
    )


def _columns(parser: dict[str, Any] | None) -> LineParser | None:
    if not parser or type_of(parser) != "LineStrParser":
        return None
    keys = parser.get("keys", ["filename", "text"])
    places = dict(zip(keys, map(int, parser.get("keys_idx", [0, 1])), strict=True))
    text = places.get("text", places[keys[1]] if len(keys) > 1 else None)
    return LineParser(parser.get("separator", " "), places.get("filename", places[keys[0]]), text)


def _indices(dataset: dict[str, Any]) -> slice | tuple[int, ...]:
    if (first := dataset.get("select_first_k", -1)) > 0:
        return slice(first + 1)  # MMOCR 0.x takes one more than it is asked for
    indices = dataset.get("indices")
    if isinstance(indices, int):
        return slice(indices) if indices >= 0 else slice(indices, None)
    return tuple(map(int, indices or ()))


def _preprocessor(config: dict[str, Any]) -> Transform | None:
    if not (model := config.get("model")):
        raise UserError("it has no `model`, whose `data_preprocessor` normalises and pads in 1.x")
    if model.get("type") and type_of(model) == "MMDetWrapper":
        return {**model["cfg"]["data_preprocessor"], "_scope_": "mmdet"}
    # mmengine's runner uses the top-level `data_preprocessor` if the model has none.
    settings = model.get("data_preprocessor", config.get("data_preprocessor"))
    return dict(settings) if settings else None
