"""Find the images that a built target was made from."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from tensorbake.builder.origin import Origin, read_origin
from tensorbake.builder.state import State
from tensorbake.cache import index_folder
from tensorbake.config.model import Config
from tensorbake.containers import SampleReader
from tensorbake.datasets import BaseDataset, Context, load_dataset
from tensorbake.errors import UserError
from tensorbake.formats import TRAINING
from tensorbake.preview.pictures import picture, stretched
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.support.files import read_record
from tensorbake.support.limits import Limits

AS_STORED = [
    {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}},
    {"tensor": {"layout": "hwc", "dtype": "uint8"}},
]


class Sources(NamedTuple):
    pictures: dict[tuple[str | None, str], Image.Image]  # by a manifest line's split and source
    class_names: list[str]


def find_sources(
    folder: Path,
    provenance: dict[str, Any],
    lines: list[dict[str, Any]],
    config: Config | None,
    given: dict[str, Any] | None,
) -> Sources:
    """Load the sources of these manifest lines. Raises UserError if they cannot be found."""
    cache_dir, limits = (config.cache_dir, config.limits) if config else (None, Limits())
    with source_dataset(folder, provenance, given, cache_dir, limits) as (dataset, context):
        return _read(dataset, context, provenance, lines)


@contextlib.contextmanager
def source_dataset(
    folder: Path,
    provenance: dict[str, Any],
    given: dict[str, Any] | None,
    cache_dir: str | None,
    limits: Limits,
) -> Iterator[tuple[BaseDataset, Context]]:
    """The dataset that a target was built from. `given` may say where it lies now."""
    state = State.of_target(str(folder.absolute().parent), folder.name)
    is_demo = provenance["dataset"]["demo"]
    origin = read_record(state.origin, Origin) if is_demo else read_origin(state)
    if given and bool(given.get("path")) != is_demo:
        origin = Origin(given)
    if origin is None:
        raise UserError("it is not known where the sources lie")
    index = index_folder(cache_dir or str(state.run)).absolute()
    context = Context(index, limits, provenance["target"].get("label_order", "sorted"))
    try:
        with _in_directory(origin.directory):
            yield _dataset(origin, state), context
    except OSError as error:
        raise UserError(f"the sources cannot be read: {error}") from None


@contextlib.contextmanager
def _in_directory(directory: bytes) -> Iterator[None]:
    previous = os.getcwd()
    with contextlib.suppress(FileNotFoundError):  # The project may have moved.
        os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(previous)


def _dataset(origin: Origin, state: State) -> BaseDataset:
    if origin.dataset["kind"] == "mmocr":
        from tensorbake.mmocr import load_target

        return load_target(Path(origin.dataset["path"]), "auto")[0]
    dataset = load_dataset(origin.dataset, "dataset")
    if dataset.path is not None:
        return dataset
    from tensorbake.datasets.demo import demo_dataset

    return demo_dataset(dataset, state.demo_data)


def _read(
    dataset: BaseDataset, context: Context, provenance: dict[str, Any], lines: list[dict[str, Any]]
) -> Sources:
    pictures, class_names = {}, list[str]()
    rows, has_splits = dataset.own_pipeline(context), bool(dataset.splits(context))
    with SampleReader(context.limits) as reader:
        for split in provenance["samples"]:
            listing = dataset.list_samples(
                split if has_splits or split != TRAINING else None, context
            )
            class_names = class_names or listing.class_names
            wanted = {(line.get("split"), line["source"]) for line in lines}
            for sample in listing.samples:
                for key in wanted.intersection([(split, sample.source), (None, sample.source)]):
                    pictures[key] = _picture(reader.read(sample), rows, context.limits)
    if not pictures:
        raise UserError(f"its sources are no longer in {dataset.path}")
    return Sources(pictures, class_names)


def _picture(data: bytes, rows: Pipeline | None, limits: Limits) -> Image.Image:
    if rows:
        return picture(stretched(rows.prepare(data, limits).array).transpose(1, 2, 0))
    return picture(compile_recipe(AS_STORED).prepare(data, limits).array)
