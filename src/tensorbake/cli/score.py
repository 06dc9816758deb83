"""Give the top-1 and top-5 accuracy of a runner's outputs, or compare two runs.

TARGET is a target's name or its folder. OUTPUTS is the folder that ais_bench, msame, QNN or your
own loop wrote, with one file for each input file; or one file with all samples in order. A missing,
extra or wrongly sized output is an error.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tensorbake.cli._settings import add_config_options, built_folder, read_config
from tensorbake.errors import UserError
from tensorbake.support.wording import counted, table

MOVED = "cosine {cosine:.6f}, class {top_class} against {other_top_class}"
RAW_TYPES = ("float32", "float16", "float64", "int8", "uint8", "int16", "uint16", "int32")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET")
    parser.add_argument("outputs", type=Path, metavar="OUTPUTS")
    parser.add_argument("--against", type=Path, metavar="OTHER", help="another run's outputs")
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    parser.add_argument("--dtype", choices=RAW_TYPES, help="of raw files (default: float32)")
    parser.add_argument("--output", metavar="NAME", help="which of several outputs, such as 0")
    parser.add_argument("--classes", type=int, metavar="N", help="the model's number of classes")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.api import BuiltTarget
    from tensorbake.tools.score import score
    from tensorbake.tools.score.logits import Options

    if arguments.classes is not None and arguments.classes < 1:
        raise UserError("--classes: expected a number above 0")
    # `--directory` moves the project, and not the paths that were typed.
    outputs, against = (
        path.absolute() if path and arguments.directory else path
        for path in (arguments.outputs, arguments.against)
    )
    built = BuiltTarget(built_folder(read_config(arguments), arguments.target))
    report = score(
        built, outputs, against, Options(arguments.dtype, arguments.output, arguments.classes)
    )
    print(json.dumps(report, indent=2) if arguments.json else _text(report))
    for warning in report["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    return 0


def _text(report: dict[str, Any]) -> str:
    lines = [f"{counted(report['samples'], 'sample')}{_accuracy(report, report['samples'])}"]
    if "against" in report:
        if report["top1"] is not None:
            lines.append(f"the other run{_accuracy(report['against'], report['samples'])}")
        lines.append(
            f"the same top class on {report['agreement']:.2%}; mean cosine {report['cosine']:.6f}"
        )
        rows = [
            (
                one["source"],
                MOVED.format(**one),
            )
            for one in report["moved_most"]
        ]
        lines += ["moved most:", table(rows)] if rows else []
    return "\n".join(lines)


def _accuracy(report: dict[str, Any], samples: int) -> str:
    if report["top1"] is None:
        return ""
    shares = ((k, report[f"top{k}"]) for k in (1, 5))
    return ": " + ", ".join(
        f"top-{k} {share:.2%} ({round(share * samples):,})" for k, share in shares
    )
