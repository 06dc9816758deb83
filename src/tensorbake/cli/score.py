"""Score a runner's outputs against a target's truth, or compare two runs.

TARGET is a target's name or its folder. OUTPUTS is the folder that ais_bench, msame, QNN or your
own loop wrote, with one file for each input file; or one file with all samples in order. A missing,
extra or misshapen output is an error. The options are the keys of an evaluation.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from tensorbake.cli._requirements import add_require_option, requirements
from tensorbake.cli._settings import add_config_options, built_folder, dataset_of, read_config
from tensorbake.config.evaluations import TASKS, Scoring
from tensorbake.config.reading import parse_value, retyped
from tensorbake.errors import UserError
from tensorbake.evaluation.fields import RAW_FIELDS, figures, headline, misses, shown
from tensorbake.support.validation import validate
from tensorbake.support.wording import table

KEYS = {
    "task": f"{', '.join(TASKS)} (default: classification)",
    "output": "which of the model's outputs, such as 0 or [boxes, labels]",
    "dtype": "the type of raw files (default: float32)",
    "shape": "the shape of one sample's output in a raw file, such as [19, 128, 256]",
    "scale": "the scale of quantised outputs",
    "zero_point": "the zero point of quantised outputs",
    "postprocess": "FILE.py:NAME, in place of a decoder",
    "decoder": "rows, boxes-labels, detr, yolov5 or yolov8; for text, ctc or attention",
    "classes": "the model's number of classes",
    "threshold": "the value above which a sigmoid, a logit or a mask counts as 1",
    "class_ids": "sorted, category, or a list of the model's classes",
    "min_score": "the least score of a box",
    "nms_iou": "the overlap at which a box suppresses another",
    "max_boxes": "the most boxes for one image",
    "truth": "the further tensor with the true mask or image",
    "ignore": "the label of pixels that do not count (default: 255)",
    "white": "the output's value for 255 (default: 1)",
    "channel": "rgb or y",
    "border": "the pixels at each edge that do not count",
    "alphabet": "the characters, or a file of them",
    "alphabet_start": "the class of the first character",
    "end": "the class that ends a text",
    "ignore_case": "compare texts in lower case",
    "ignore_symbols": "compare only letters and digits",
}
OF_EACH_RUN = ("output", "dtype", "shape", "scale", "zero_point")
AGAINST = "against_"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET")
    parser.add_argument("outputs", type=Path, metavar="OUTPUTS")
    parser.add_argument("--against", type=Path, metavar="OTHER", help="another run's outputs")
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report")
    add_require_option(parser)
    for key in (*KEYS, *(AGAINST + key for key in OF_EACH_RUN)):
        flags = dict.fromkeys([_flag(key), f"--{key}"])
        if key.startswith("ignore_"):
            parser.add_argument(*flags, action="store_const", const="true", help=KEYS[key])
        else:
            parser.add_argument(
                *flags, metavar="VALUE", help=KEYS.get(key, "the same, for the other run")
            )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.evaluation.folders import score_folders
    from tensorbake.evaluation.inputs import Inputs

    # Paths on the command line are relative to where it was typed, not to `--directory`.
    outputs, against, html = (
        path.absolute() if path and arguments.directory else path
        for path in (arguments.outputs, arguments.against, arguments.html)
    )
    config = read_config(arguments)
    inputs = Inputs(built_folder(config, arguments.target))
    given = _given(arguments, "")
    if is_bare := against and "task" not in given and (inputs.built.labels < 0).all():
        given["task"] = "tensors"
    dataset = dataset_of(config, arguments.target)
    try:
        runs = [(outputs, _scoring(given), "")]
        if against:
            shared = {k: v for k, v in given.items() if k not in ("scale", "zero_point")}
            runs.append((against, _scoring(shared | _given(arguments, AGAINST)), AGAINST))
        fields = TASKS[runs[0][1].task].fields + ("difference", *RAW_FIELDS) * bool(against)
        require = requirements(arguments, fields)
        report = score_folders(inputs, runs, config, dataset, html)
    except UserError as error:
        raise UserError(_with_flags(str(error))) from None
    if is_bare:
        report |= {"top1": None, "top5": None, "against": {"top1": None, "top5": None}}
    report["warnings"] = list(map(_with_flags, report["warnings"]))
    print(json.dumps(report, indent=2) if arguments.json else _text(report))
    for warning in report["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if missed := misses(require, report):
        raise UserError("; ".join(missed))
    return 0


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _with_flags(message: str) -> str:
    return re.sub(r"[Tt]he key `(\w+)`", lambda found: _flag(found[1]), message)


def _given(arguments: argparse.Namespace, prefix: str) -> dict[str, Any]:
    found = {}
    for key in KEYS:
        if (text := getattr(arguments, prefix + key, None)) is not None:
            place = "evaluations", "", key
            found[key] = text if key == "alphabet" else retyped(parse_value(text, place), place)
    return found


def _scoring(given: dict[str, Any]) -> Scoring:
    try:
        return validate(given, Scoring, "")
    except UserError as error:
        place, _, cause = str(error).partition(": ")
        raise UserError(f"{_flag(place)}: {cause}" if place in KEYS else cause) from None


def _text(report: dict[str, Any]) -> str:
    lines = [headline(report)]
    if "against" not in report:
        return lines[0]
    if other := figures(report["task"], report["against"], report["samples"]):
        field = TASKS[report["task"]].fields[0]
        ends = " to ".join(shown(field, end, "+") for end in report["interval"] or ())
        gain = shown(field, report["difference"], "+") + f" (95% interval: {ends})" * bool(ends)
        lines += [f"the other run: {other}", f"this run's difference: {gain}"]
    decided = {"segmentation": "label", "text": "text"}.get(report["task"], "top class")
    words = f"the same {decided} on", "mean cosine", "largest difference"
    pairs = zip(words, RAW_FIELDS, strict=True)
    lines.append("; ".join(f"{w} {shown(n, report[n])}" for w, n in pairs if report[n] is not None))
    rows = [(one["source"], _change(one)) for one in report["moved_most"]]
    return "\n".join(filter(None, lines + (["moved most:", table(rows)] if rows else [])))


def _change(moved: dict[str, Any]) -> str:
    parts = [f"cosine {shown('cosine', moved['cosine'])}"] * (moved["cosine"] is not None)
    if moved["top_class"] is not None:
        parts.append(f"class {moved['top_class']} against {moved['other_top_class']}")
    return ", ".join(parts)
