"""Turn a target's keys into its dataset, pipeline, format and ordered samples."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from tensorbake.builder.outputs.folder import Folder
from tensorbake.builder.plan.selection import select
from tensorbake.builder.state import State
from tensorbake.cache.pixel_store import index_folder
from tensorbake.config.loading import find_target, recipe_steps
from tensorbake.config.model import Config, Target
from tensorbake.datasets import BaseDataset, Context, load_dataset
from tensorbake.errors import UserError
from tensorbake.formats import TRAINING, BaseFormat, format_class
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.sources.sample import Listing, Sample
from tensorbake.support.wording import counted

FORMAT_KEYS = (
    *("naming", "batch_size", "tail", "meta", "lists", "aipp"),
    *("sub_batch_size", "parts", "seed"),
)


class Resolved(NamedTuple):
    name: str
    target: Target
    dataset: BaseDataset
    pipeline: Pipeline
    format: BaseFormat
    splits: dict[str, list[Sample]]  # each in its final order, with its final labels
    class_names: list[str]
    notes: list[str]

    @property
    def is_demo(self) -> bool:
        return self.dataset.path is None


def folder_of(config: Config, name: str) -> Folder:
    routes = find_target(config, name).routes
    if routes:
        return Folder(str(State.of_target(config.output_dir, name).root / "target"), routes)
    return Folder(os.path.join(config.output_dir, name))


def resolve(config: Config, name: str) -> Resolved:
    target, where = find_target(config, name), f"targets.{name}"
    context = Context(index_folder(config.cache_dir), config.limits, target.label_order)
    dataset, pipeline = _dataset_and_pipeline(config, target, where)
    source, notes = dataset, []
    if dataset.path is None:
        from tensorbake.datasets.demo import demo_dataset

        folder = State.of_target(config.output_dir, name).demo_data
        source = demo_dataset(dataset, folder.absolute())
        notes.append(
            f"using generated demo data. For your own: --config {target.dataset}=/path/to/data"
        )
    pipeline = _one_pipeline(pipeline, source.own_pipeline(context), where)
    try:
        output = format_class(target.format, where)(target, pipeline)
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None
    notes += _unused_keys(target, output)

    splits, class_names = {}, list[str]()
    for split in _wanted_splits(target, source.splits(context), output, where):
        listing = source.list_samples(split, context)
        key = split or TRAINING
        if not listing.samples:
            raise UserError(f"{dataset.path or target.mmocr_config}: holds no samples")
        _refuse_own_files(config, name, dataset, listing)
        samples = _offset_labels(select(listing.samples, target, where), target, where)
        try:
            splits[key] = output.arrange(key, samples)
        except ValueError as error:
            raise UserError(f"{where}: {error}") from None
        class_names = class_names or listing.class_names
        if listing.passed_over:
            notes.append(f"passed over {counted(listing.passed_over, 'file')} (hidden or no image)")
        notes += listing.notes + output.notes(key, splits[key])
    if output.takes_all_splits and target.split is None and source.splits(context):
        notes.append(", ".join(f"{key}: {counted(len(s), 'sample')}" for key, s in splits.items()))
    notes = list(dict.fromkeys(notes))
    return Resolved(name, target, dataset, pipeline, output, splits, class_names, notes)


def _dataset_and_pipeline(
    config: Config, target: Target, where: str
) -> tuple[BaseDataset, Pipeline | None]:
    if target.mmocr_config is not None:
        from tensorbake.mmocr import load_target

        return load_target(Path(os.path.expanduser(target.mmocr_config)), target.engine)
    dataset = load_dataset(config.datasets[str(target.dataset)], f"datasets.{target.dataset}")
    if target.recipe is None:
        return dataset, None
    return dataset, compile_recipe(recipe_steps(config, target.recipe, where), f"{where}.recipe")


def _one_pipeline(recipe: Pipeline | None, own: Pipeline | None, where: str) -> Pipeline:
    if recipe and own:
        raise UserError(f"{where}: this dataset holds no images, so it takes no `recipe`")
    if pipeline := recipe or own:
        return pipeline
    raise UserError(f"{where}: the key `recipe` is required for images")


def _wanted_splits(
    target: Target, present: list[str], output: BaseFormat, where: str
) -> list[str | None]:
    if target.split is not None:
        if "/" in target.split or target.split.startswith(".") or not target.split:
            raise UserError(f"{where}: `{target.split}` is not the name of a split")
        return [target.split]
    if len(present) > 1 and (not output.takes_all_splits or (target.subset and target.subset.list)):
        raise UserError(f"{where}: the key `split` is required. Choose from: {', '.join(present)}.")
    return list(present) or [None]


def _refuse_own_files(config: Config, name: str, dataset: BaseDataset, listing: Listing) -> None:
    """An output folder within the dataset would count as a class, and shift the labels after it."""
    if dataset.path is None:
        return
    root = Path(os.path.expanduser(dataset.path)).resolve()
    outputs = list(config.targets[name].routes.values()) or [config.output_dir]
    for place in (*outputs, config.cache_dir):
        if root not in (path := Path(place).resolve()).parents:
            continue
        inside = path.relative_to(root)
        if inside.parts[0] in listing.class_names or any(
            sample.source.startswith(f"{inside}/") for sample in listing.samples
        ):
            raise UserError(
                f"{place} lies within the dataset at {root}, and would be read as part of it. "
                "Remove it, and write the outputs elsewhere."
            )


def _offset_labels(samples: list[Sample], target: Target, where: str) -> list[Sample]:
    if "val_label" in target.lists and any(sample.label is None for sample in samples):
        raise UserError(f"{where}: `val_label` needs a dataset with class labels")
    if target.label_offset:
        for sample in samples:
            if sample.label is not None:
                sample.label += target.label_offset
                if sample.label < 0:
                    raise UserError(
                        f"{where}: `label_offset` makes {sample.source}'s label negative"
                    )
    return samples


def _unused_keys(target: Target, output: BaseFormat) -> list[str]:
    """A note, not an error: a target that changes its format inherits the old one's keys."""
    given = msgspec.to_builtins(target)
    unused = [f"`{key}`" for key in FORMAT_KEYS if key in given and key not in output.keys]
    return [f"format `{target.format}` does not use {', '.join(unused)}"] if unused else []
