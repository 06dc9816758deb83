"""Turn a target's keys into its dataset, tensors, format and ordered samples."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tensorbake.builder.outputs.folder import Folder
from tensorbake.builder.plan.overlaps import (
    refuse_outputs_in_dataset,
    refuse_outputs_in_depends,
    refuse_upload_in_dataset,
)
from tensorbake.builder.plan.selection import note_lost_classes, select, without
from tensorbake.builder.records import make_format
from tensorbake.builder.state import State
from tensorbake.cache import index_folder
from tensorbake.config.loading import find_target, recipe_steps
from tensorbake.config.model import Config, Target
from tensorbake.datasets import BaseDataset, Context, load_dataset
from tensorbake.errors import UserError, suggest
from tensorbake.formats import TRAINING, BaseFormat, find_format
from tensorbake.recipes.derived import Derived
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.recipes.tensors import MAIN, TensorDefinition, TensorSet
from tensorbake.samples import Listing, Sample
from tensorbake.storage import forget_listings
from tensorbake.support.validation import validate
from tensorbake.support.wording import counted
from tensorbake.user_code import check_sendable
from tensorbake.user_code.function import UserFunction


class Resolved(NamedTuple):
    name: str
    target: Target
    dataset: BaseDataset
    format: BaseFormat
    splits: dict[str, list[Sample]]  # each in its final order, with its final labels
    class_names: list[str]
    notes: list[str]
    hooks: list[UserFunction]  # the user's functions outside the recipes

    @property
    def is_demo(self) -> bool:
        return self.dataset.path is None

    @property
    def tensors(self) -> TensorSet:
        return self.format.tensors

    @property
    def pipeline(self) -> Pipeline:
        """The main tensor's pipeline."""
        return self.format.pipeline


def folder_of(config: Config, name: str) -> Folder:
    routes = find_target(config, name).routes
    if routes:
        return Folder(str(State.of_target(config.output_dir, name).root / "target"), routes)
    return Folder(os.path.join(config.output_dir, name))


def resolve(config: Config, name: str) -> Resolved:
    target, where = find_target(config, name), f"targets.{name}"
    forget_listings()
    context = Context(index_folder(config.cache_dir), config.limits, target.label_order)
    dataset, recipe = _dataset_and_recipe(config, target, where)
    listed = _listable(config, name, dataset)
    pipeline = _one_pipeline(recipe, listed.own_pipeline(context), where)
    try:
        tensors = _tensors(config, target, pipeline, where)
        output = make_format(find_format(target.format, where), target, tensors, where)
        _refuse_unknown_geometry(output)
        check_sendable(target.list_functions)
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None
    calls = filter(None, [dataset.call, *target.list_functions])
    hooks = [*output.functions, *(UserFunction(call, ()) for call in calls)]
    for one in (*tensors.functions, *hooks):
        refuse_outputs_in_depends(config, one.call.function, one.call.dependencies)
    notes = _unused_keys(target, output)
    excluded = [
        resolve(config, other) for other in (target.subset.excluded if target.subset else ())
    ]

    splits, class_names = {}, list[str]()
    present = listed.splits(context)
    wanted = _wanted_splits(target, present, output, where)
    if target.split is None and len(present) == 1:
        notes.append(f"reading the dataset's only split, `{present[0]}`")
    folders = output.folders(split or TRAINING for split in wanted)
    for split in wanted:
        listing = listed.list_samples(split, context)
        key = split or TRAINING
        if not listing.samples:
            raise UserError(f"{dataset.path or target.mmocr_config}: holds no samples")
        if dataset.path is not None and not target.mmocr_config:
            refuse_outputs_in_dataset(config, folder_of(config, name), folders, dataset, listing)
        if target.upload:
            refuse_upload_in_dataset(target.upload, dataset, listing)
        _check_inputs(tensors, listing, where)
        samples = select(listing.samples, target, where, _leaving_out(excluded, notes))
        notes += note_lost_classes(listing, samples, target)
        try:
            splits[key] = output.arrange(key, _offset_labels(samples, target))
            for derived in tensors.labels:
                derived.check_labels({sample.label for sample in samples})
        except (ValueError, UserError) as error:
            raise UserError(f"{where}: {error}") from None
        class_names = class_names or listing.class_names
        if listing.passed_over:
            notes.append(f"passed over {counted(listing.passed_over, 'file')} (hidden or no image)")
        notes += listing.basis.choices + listing.notes + output.notes(key, splits[key])
    if output.takes_all_splits and target.split is None and present:
        notes.append(", ".join(f"{key}: {counted(len(s), 'sample')}" for key, s in splits.items()))
    notes = list(dict.fromkeys(notes))
    return Resolved(name, target, dataset, output, splits, class_names, notes, hooks)


def _leaving_out(
    others: list[Resolved], notes: list[str]
) -> Callable[[list[Sample]], list[Sample]]:
    def keep(samples: list[Sample]) -> list[Sample]:
        for other in others:
            kept = without(samples, [one for split in other.splits.values() for one in split])
            count, samples = len(samples) - len(kept), kept
            notes.append(f"leaving out {counted(count, 'sample')} that `{other.name}` has")
        return samples

    return keep


def _dataset_and_recipe(
    config: Config, target: Target, where: str
) -> tuple[BaseDataset, Pipeline | None]:
    if target.mmocr_config is not None:
        from tensorbake.mmocr import load_target

        return load_target(Path(os.path.expanduser(target.mmocr_config)), target.engine)
    dataset = load_dataset(config.datasets[str(target.dataset)], f"datasets.{target.dataset}")
    if target.recipe is None:
        return dataset, None
    return dataset, compile_recipe(recipe_steps(config, target.recipe, where), f"{where}.recipe")


def _listable(config: Config, name: str, dataset: BaseDataset) -> BaseDataset:
    """The dataset itself, or the demo data that stands in for one without a path."""
    if dataset.path is not None:
        return dataset
    from tensorbake.datasets.demo import demo_dataset

    folder = State.of_target(config.output_dir, name).demo_data.absolute()
    return demo_dataset(dataset, folder)


def _one_pipeline(recipe: Pipeline | None, builtin: Pipeline | None, where: str) -> Pipeline:
    if recipe and builtin:
        raise UserError(f"{where}: this dataset holds no images, so it takes no `recipe`")
    if pipeline := recipe or builtin:
        return pipeline
    raise UserError(f"{where}: the key `recipe` is required for images")


def _tensors(config: Config, target: Target, main: Pipeline, where: str) -> TensorSet:
    if target.tensors and not main.holds_images:
        raise ValueError("this dataset holds no images, so it takes no `tensors`")
    specs, pipelines = {MAIN: TensorDefinition(main.spec)}, {MAIN: main}
    for name, keys in sorted(target.tensors.items()):
        key, spec, derived = f"{where}.tensors.{name}", None, None
        if keys.recipe is None:
            derived = validate(keys.derivation, Derived, key)
        else:
            steps = recipe_steps(config, keys.recipe, key)
            pipelines[name] = compile_recipe(steps, f"{key}.recipe")
            spec = pipelines[name].spec
        source = None if keys.source == MAIN else keys.source
        specs[name] = TensorDefinition(spec, source, derived, keys.folder, keys.naming)
    return TensorSet(specs, pipelines)


def _refuse_unknown_geometry(output: BaseFormat) -> None:
    if output.pipeline.hides_geometry and (keys := output.geometry_users()):
        raise ValueError(
            f"`{keys[0]}` needs to know where the picture lies, and the recipe has "
            "`geometry: unknown`"
        )


def _check_inputs(tensors: TensorSet, listing: Listing, where: str) -> None:
    first = listing.samples[0]
    partners = first.partners or {}
    for name, spec in tensors.specs.items():
        if spec.source and spec.source not in partners:
            hint = (
                suggest(spec.source, partners)
                if partners
                else "Add it to the dataset's `partners`."
            )
            raise UserError(f"{where}.tensors.{name}: unknown partner `{spec.source}`. {hint}")
    needs_box = any(pipeline.needs_box for pipeline in tensors.pipelines.values())
    if needs_box and any(sample.box is None and not sample.error for sample in listing.samples):
        raise UserError(
            f"{where}: `warp_box` needs samples with boxes, such as COCO's with `samples: boxes`"
        )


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


def _offset_labels(samples: list[Sample], target: Target) -> list[Sample]:
    if target.label_offset:
        for sample in samples:
            if sample.label is not None:
                sample.label += target.label_offset
                if sample.label < 0:
                    raise ValueError(f"`label_offset` makes {sample.source}'s label negative")
    return samples


def _unused_keys(target: Target, output: BaseFormat) -> list[str]:
    """A note on keys that the format ignores.

    They are not an error, because a target that overrides its format inherits the old format's
    keys.
    """
    unused = [f"`{key}`" for key in target.format_keys if key not in output.Keys.__struct_fields__]
    return [f"format `{target.format}` does not use {', '.join(unused)}"] if unused else []
