"""Print the recipe that a model's own preprocessing amounts to.

  tensorbake import timm:resnet50.a1_in1k
  tensorbake import hf:google/vit-base-patch16-224
  tensorbake import path/to/preprocessor_config.json
  tensorbake import mmocr:configs/textrecog/satrn/satrn_small.py
  tensorbake import timm:resnet50.a1_in1k quantised.onnx

The steps go to standard output as YAML, and what they stand for goes to standard error. Nothing
is approximated: a transformers processor that no steps equal is called in a `python` step.

An ONNX file gives the layout and type, and the scale and zero point of a quantised input.
"""

import argparse
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="timm:NAME, hf:NAME, mmocr:CONFIG, a preset, a file or a folder; and an ONNX file",
    )
    add_import_options(parser)


def add_import_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=["pil", "torchvision"],
        help="which of transformers' two image backends to match (default: pil)",
    )
    parser.add_argument(
        "--passes",
        choices=["width-first", "pillow-13"],
        help="the order of Pillow's two resize passes (default: width-first, as in Pillow 12)",
    )
    parser.add_argument(
        "--test-size", action="store_true", help="use timm's test_input_size and test_crop_pct"
    )


def import_options(arguments: argparse.Namespace) -> dict[str, object]:
    return {key: getattr(arguments, key) for key in ("backend", "test_size", "passes")}


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.importers.models import model_recipe
    from tensorbake.recipes.text import recipe_yaml

    steps, notes, *_ = model_recipe(arguments.sources, **import_options(arguments))
    print(recipe_yaml(steps), end="")
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    return 0
