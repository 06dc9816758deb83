"""Print the recipe that a model's own preprocessing amounts to.

  tensorbake import timm:resnet50.a1_in1k
  tensorbake import hf:google/vit-base-patch16-224
  tensorbake import path/to/preprocessor_config.json
  tensorbake import mmocr:configs/textrecog/satrn/satrn_small.py

The steps go to standard output as YAML, and what they stand for goes to standard error. Nothing
is approximated: a transformers processor that no steps equal is called in a `python` step.
"""

import argparse
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="timm:NAME, hf:NAME, mmocr:CONFIG, or a file or folder")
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


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.recipes.text import recipe_yaml
    from tensorbake.tools.importers import import_recipe

    steps, notes = import_recipe(
        arguments.source, arguments.backend, arguments.test_size, arguments.passes
    )
    print(recipe_yaml(steps), end="")
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    return 0
