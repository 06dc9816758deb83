"""Write a short config for the data at a path.

It says which kind of dataset it found and why, and prints the first classes with their counts.
"""

import argparse
import os
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

from tensorbake.cache import index_folder
from tensorbake.cli._config_text import config_text, inline
from tensorbake.cli.import_ import add_import_options, import_options
from tensorbake.config.loading import load_config
from tensorbake.config.model import Config
from tensorbake.config.reading import PROJECT_CONFIG
from tensorbake.datasets import Context, load_dataset
from tensorbake.datasets._detect import KINDS, detect
from tensorbake.errors import UserError
from tensorbake.sources.sample import Listing, file_name
from tensorbake.support.wording import counted, printable, some_of, table

# These kinds have a default target, and a default dataset that is named after the kind.
DEFAULT_TARGETS = {
    "imagenet": "imagenet_val_bin",
    "coco": "coco_val_bin",
    "ocr": "mmocr_test_bin",
    "arrays": "arrays_ofrecord",
}
SEGMENTATION = ("voc", "cityscapes")
MODEL_RECIPE = "model"
IMAGENET_MEAN_AND_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# These kinds hold small images of one size, which models take whole: their colour, mean and std.
SMALL_IMAGES = {"cifar": ("rgb", 0, 1), "mnist": ("gray", 0, 1), "insightface": ("rgb", 0.5, 0.5)}
CLASSES_SHOWN = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default=".", help="a dataset's folder, archive or table")
    parser.add_argument("--kind", choices=KINDS, help="the kind of dataset that it is")
    parser.add_argument(
        "--model",
        action="append",
        help="a preset, anything that `import` takes, or an ONNX file; give it twice for both",
    )
    add_import_options(parser)
    parser.add_argument("-o", "--output", type=Path, default=PROJECT_CONFIG, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.exists():
        raise UserError(f"{arguments.output}: already exists. Remove it, or name another with -o.")
    defaults = load_config({})
    model = None
    if arguments.model:
        from tensorbake.tools.importers.models import model_recipe

        model = model_recipe(arguments.model, **import_options(arguments))
    elif any(import_options(arguments).values()):
        raise UserError("--backend, --passes and --test-size go with --model")
    context = Context(index_folder(defaults.cache_dir))
    settings, reason = detect(arguments.path, context, arguments.kind)
    kind = settings["kind"]
    dataset_name = "images" if kind == "folder" else kind
    target_name = DEFAULT_TARGETS.get(kind, f"{dataset_name}_bin")

    dataset = load_dataset(settings, str(arguments.path))
    try:
        splits = dataset.splits(context)
        split = _split_to_build(kind, splits)
        listing = dataset.list_samples(split, context)
    except UserError as error:
        raise UserError(
            f"{error}\nNo config was written. The data was read as `kind: {kind}`, because "
            f"{reason}; --kind names another. A config of your own can start with:\n"
            f"  datasets: {inline({dataset_name: settings})}"
        ) from None
    if not listing.samples:
        raise UserError(f"{arguments.path}: holds no samples")
    unreadable = [sample.source for sample in listing.samples if sample.reader == "unreadable"]
    target = _target(kind, dataset_name, split, listing, defaults)
    if model and dataset.own_pipeline(context):
        raise UserError(f"{arguments.path} holds no images, so it takes no recipe from --model")
    if model:
        target |= {"recipe": MODEL_RECIPE, **model.target_keys}
    config = {
        "output_dir": _output_dir(Path(settings["path"])),
        "on_error": "skip" if unreadable else "fail",
        "datasets": {dataset_name: settings},
        **({"recipes": {MODEL_RECIPE: model.steps}} if model else {}),
        "targets": {target_name: target},
    }
    if model and model.is_complete and "model" in target:
        _refuse_misfit(load_config(config), target_name)
    unused = [name for name in defaults.targets if name != target_name]
    arguments.output.write_bytes(config_text(config, unused).encode())

    print(f"Found a dataset of kind `{kind}`, because {printable(reason)}.")
    _describe(listing, split, splits)
    if unreadable:
        print(f"warning: `on_error: skip` leaves out what cannot be read: {some_of(unreadable)}")
    option = f" --configfile {shlex.quote(str(arguments.output))}"
    command = f"tensorbake run {target_name}{option * (arguments.output != PROJECT_CONFIG)}"
    for note in model.notes if model else ():
        print(f"note: {note}")
    advice = "Check it" if not model or model.is_complete else "Complete its recipe"
    print(f"Wrote {arguments.output}. {advice}, then: {command}")
    return 0


def _refuse_misfit(config: Config, name: str) -> None:
    from tensorbake.builder.plan.model_check import check_model
    from tensorbake.builder.plan.resolve import resolve

    try:
        check_model(config, resolve(config, name))
    except UserError as error:
        raise UserError(
            f"{error}\nNo config was written. Name another --model, or leave out the ONNX file "
            "and change the recipe that is written."
        ) from None


def _split_to_build(kind: str, splits: list[str]) -> str | None:
    preferred = ("test", "val") if kind in ("ocr", "arrays") else ("val", "test")
    return next((split for split in (*preferred, *splits) if split in splits), None)


def _target(
    kind: str, dataset: str, split: str | None, listing: Listing, defaults: Config
) -> dict[str, Any]:
    keys: dict[str, Any]
    if kind in SMALL_IMAGES:
        keys = {"dataset": dataset, "recipe": _whole_image(*SMALL_IMAGES[kind]), "format": "npy"}
        return keys | ({"split": split} if split else {}) | {"order": "list", "batch_size": "all"}
    model = defaults.targets[DEFAULT_TARGETS.get(kind, "imagenet_val_bin")]
    recipe = _whole_image("rgb", *IMAGENET_MEAN_AND_STD) if kind in SEGMENTATION else model.recipe
    keys = {"dataset": dataset, "recipe": recipe, "format": model.format}
    if model.format == "bin":
        keys |= {
            "split": split,
            "naming": "stem" if kind in SEGMENTATION else model.format_keys.get("naming", "batch"),
        }
        names = map(file_name, listing.samples)
        stems = {(name.rpartition(".")[0] or name).casefold() for name in names}
        if len(stems) < len(listing.samples):  # Files that are named after them would collide.
            keys |= {"naming": "batch", "meta": False if model.format_keys.get("meta") else None}
    return {key: value for key, value in keys.items() if value is not None}


def _whole_image(color: str, mean: object, std: object) -> list[dict[str, Any]]:
    return [
        {"decode": {"library": "pillow", "exif": "ignore", "color": color}},
        {"normalize": {"like": "torchvision", "mean": mean, "std": std}},
        {"tensor": {"layout": "chw", "dtype": "float32"}},
    ]


def _output_dir(dataset: Path) -> str:
    """Outputs inside the dataset would be read as a part of it."""
    dataset = dataset.resolve()
    if not Path("results").resolve().is_relative_to(dataset):
        return "results"
    beside = dataset.with_name(f"{dataset.name}-results") if dataset.name else dataset
    if beside == dataset or not os.access(beside if beside.exists() else beside.parent, os.W_OK):
        raise UserError(
            f"the outputs cannot lie inside the dataset, and {dataset.parent} is not writable. "
            f"Change to a folder outside it, then: tensorbake init {shlex.quote(str(dataset))}"
        )
    return os.path.relpath(beside)


def _describe(listing: Listing, split: str | None, splits: list[str]) -> None:
    others = ", ".join(other for other in splits if other != split)
    where = f" in its split `{split}`" + (f" (there is also {others})" if others else "")
    print(f"It has {counted(len(listing.samples), 'sample')}{where if split else ''}.")
    counts = Counter(sample.label for sample in listing.samples if sample.label is not None)
    names = dict(enumerate(listing.class_names))
    if counts:
        more = len(counts) - CLASSES_SHOWN
        print(f"Its classes, by label{f' (and {more:,} more)' if more > 0 else ''}:")
        shown = sorted(counts)[:CLASSES_SHOWN]
        width = len(str(shown[-1]))
        rows = [
            (f"{label:{width}}  {names.get(label, ''):.50}", counted(counts[label], "sample"))
            for label in shown
        ]
        print(table(rows))
    elif texts := _first_texts(listing):
        print(f"Its first texts:\n{table(texts)}")
    else:
        print("They have no class labels.")
    for note in listing.notes:
        print(note if note.startswith("warning:") else f"note: {note}")


def _first_texts(listing: Listing) -> list[tuple[str, str]]:
    extras = ((sample.source, sample.extra or {}) for sample in listing.samples[:3])
    return [(source, extra["text"]) for source, extra in extras if "text" in extra]
