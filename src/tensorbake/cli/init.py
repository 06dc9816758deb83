"""Write a short config for the data at a path."""

import argparse
import json
from pathlib import Path

from tensorbake.cache.pixel_store import index_folder
from tensorbake.cli._settings import PROJECT_CONFIG
from tensorbake.config.loading import load_config
from tensorbake.datasets import Context, detect, load_dataset
from tensorbake.errors import UserError
from tensorbake.support.wording import counted

TARGETS = {
    "imagenet": "imagenet_val_bin",
    "coco": "coco_val_bin",
    "ocr": "mmocr_test_bin",
    "arrays": "arrays_ofrecord",
}
OTHER = "images"

TEMPLATE = """\
# Merged over tensorbake's defaults. `tensorbake plan` says what a run would do.
output_dir: results
on_error: fail # `skip` builds without unreadable images, and lists them

datasets:
  {name}:
{dataset}

targets:
  {target}:
{keys}

  # Default targets that this data does not serve.
{unused}
"""
HINTS = {
    "recipe": "`tensorbake recipes` lists others; or give a list of steps",
    "format": "bin, npy, convnet or ofrecord",
    "naming": "batch, stem or name",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default=".", help="a dataset's folder or archive")
    parser.add_argument("-o", "--output", type=Path, default=PROJECT_CONFIG, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.exists():
        raise UserError(f"{arguments.output}: already exists. Remove it, or name another with -o.")
    defaults = load_config({})
    settings = detect(arguments.path)
    kind = settings["kind"]
    name, target = (kind, TARGETS[kind]) if kind in TARGETS else (OTHER, f"{OTHER}_bin")
    model = defaults.targets[TARGETS.get(kind, "imagenet_val_bin")]
    keys = {"dataset": name, "recipe": model.recipe, "format": model.format}

    dataset = load_dataset(settings, str(arguments.path))
    context = Context(index_folder(defaults.cache_dir))
    splits = dataset.splits(context)
    split = (model.split if model.split in splits else splits[-1]) if splits else None
    count = len(dataset.list_samples(split, context).samples)
    if not count:
        raise UserError(f"{arguments.path}: holds no samples")
    if model.format == "bin":
        keys |= {"split": split, "naming": model.naming}

    text = TEMPLATE.format(
        name=name,
        dataset=_lines(settings),
        target=target,
        keys=_lines({key: value for key, value in keys.items() if value is not None}),
        unused="\n".join(f"  {other}: null" for other in defaults.targets if other != target),
    )
    arguments.output.write_text(text, encoding="utf-8")
    where = f" in its split `{split}`" if split else ""
    option = "" if arguments.output == PROJECT_CONFIG else f" --configfile {arguments.output}"
    print(f"Found a dataset of kind `{kind}` with {counted(count, 'sample')}{where}.")
    print(f"Wrote {arguments.output}. Check it, then: tensorbake run {target}{option}")
    return 0


def _lines(keys: dict[str, object]) -> str:
    """JSON's quoting is valid YAML, whatever a path holds."""
    return "\n".join(
        f"    {key}: {json.dumps(value, ensure_ascii=False)}"
        + (f" # {HINTS[key]}" if key in HINTS else "")
        for key, value in keys.items()
    )
