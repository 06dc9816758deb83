"""Write a recipe as an ONNX graph that gives the same bytes.

RECIPE is a preset, a recipe of your config, or a target. The graph takes a decoded `image` of any
size, as uint8 of height by width by channels. Its outputs are `tensor`, `scale` and `offset`, and a
target's further tensors. Before the file is written, the graph is run beside the recipe.
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import TYPE_CHECKING

from tensorbake.cli._settings import add_config_options, read_config
from tensorbake.errors import UserError
from tensorbake.support.files import write_atomically
from tensorbake.support.wording import counted, some_of

if TYPE_CHECKING:
    from tensorbake.export.checking import Tally


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE")
    parser.add_argument(
        "--onnx", type=Path, required=True, metavar="FILE", help="the file to write"
    )
    parser.add_argument(
        "--model", type=Path, metavar="MODEL.onnx", help="put the recipe in front of this model"
    )
    parser.add_argument(
        "--approximate",
        action="store_true",
        help="use ONNX's Resize and no float64, and measure the deviation",
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    import onnx

    from tensorbake.export.checking import Runtime, compare, generated_images
    from tensorbake.export.joining import check_joined, in_front_of
    from tensorbake.export.model import build_model
    from tensorbake.export.subject import find_subject

    config, is_exact, file = read_config(arguments), not arguments.approximate, arguments.onnx
    if (
        arguments.model
        and file.exists()
        and arguments.model.exists()
        and file.samefile(arguments.model)
    ):
        raise UserError(f"{file} is the model itself. Give --onnx another name.")
    subject = find_subject(config, arguments.recipe)
    model = build_model(subject.tensors, is_exact, subject.name)
    paired = subject.fit(arguments.model) if arguments.model else {}
    runtime, lines = Runtime(model), list(subject.notes)
    for what, images in (
        ("generated image", generated_images(subject.tensors)),
        ("image", subject.own_images(config.limits)),
    ):
        tally = compare(runtime, subject.tensors, images, config.limits)
        if is_exact and tally.unequal:
            raise UserError(
                f"{subject.name}: the graph's bytes differ from the recipe's for "
                f"{some_of(tally.unequal)}, so nothing was written. This build of a library may "
                "round in a way of its own. `--approximate` measures the deviation."
            )
        if tally.count:
            lines.append(_described(tally, what, " of the target" * (what == "image")))
    if arguments.model:
        model = in_front_of(model, arguments.model, paired, is_exact)
        lines += check_joined(model, arguments.model, subject.tensors.decode.channels)
    steps = json.dumps(subject.tensors.recipes["image"].steps)
    for key, value in (("decoding", subject.decoding), ("recipe", steps)):
        model.metadata_props.add(key=f"tensorbake.{key}", value=value)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UserError(f"{arguments.model or subject.name}: onnx.checker says: {error}") from None
    write_atomically(file, model.SerializeToString())
    outputs = ", ".join(output.name for output in model.graph.output)
    print(f"wrote {file}, with the input `image` and the outputs {outputs}", *lines, sep="\n")
    print(subject.decoding)
    return 0


def _described(tally: "Tally", what: str, whose: str) -> str:
    line = f"{tally.equal} of {counted(tally.count, what)}{whose} gave equal bytes"
    if tally.refused:
        line += f" ({tally.refused} by being refused, as the recipe refuses them)"
    if len(tally.unequal) > tally.misplaced:
        mean = statistics.fmean(tally.means)
        line += f"; the tensor's deviation is {mean:.3g} on average and {tally.largest:.3g} at most"
    if tally.misplaced:
        line += f"; {tally.misplaced} got another size or place"
    return line
