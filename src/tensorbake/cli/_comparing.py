"""What `compare` and `sweep` share: their options, their run of the workflow, and their table."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import yaml

from tensorbake.cli._settings import add_config_options
from tensorbake.errors import UserError
from tensorbake.support.files import write_atomically
from tensorbake.support.wording import printable

if TYPE_CHECKING:
    from tensorbake.evaluation.comparison import Comparison


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    parser.add_argument(
        "--html",
        type=lambda text: Path(text).absolute(),
        metavar="FILE",
        help="also write a report",
    )
    add_config_options(parser)
    parser.epilog = "Other options go on to Snakemake, such as --sdm conda or --profile."
    parser.set_defaults(passed_on=[])


def refuse_stray_names(arguments: argparse.Namespace) -> None:
    """Refuse a name after the options: Snakemake would build it, but the table would lack it."""
    if arguments.passed_on and not arguments.passed_on[0].startswith("-"):
        raise UserError(f"`{arguments.passed_on[0]}` is out of place. Put names before options.")


def run_workflow(
    names: Iterable[str],
    settings: dict[str, Any],
    options: list[str],
    show: Callable[[str], object],
) -> int:
    """Run the workflow, passing each line of its output to `show`. Returns the exit status."""
    # Cluster jobs read the config again, so write it inside the project.
    Path(".snakemake").mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=".snakemake") as file:
        yaml.safe_dump(msgspec.to_builtins(settings), file, sort_keys=False)
        file.flush()
        command = [sys.executable, "-P", "-m", "tensorbake", "run", *names, *options]
        with subprocess.Popen(
            [*command, f"--configfile={file.name}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                show(line)
    return process.returncode


def present(
    comparison: "Comparison", rows: Sequence[dict[str, Any]], arguments: argparse.Namespace
) -> None:
    if arguments.html:
        from tensorbake.evaluation.report import render_report

        write_atomically(arguments.html, render_report(comparison, rows))
    if arguments.json:
        found = {"field": comparison.field, "samples": comparison.samples, "rows": rows}
        print(json.dumps(found | {"notes": comparison.notes}, indent=2))
    else:
        cells = [list(map(printable, row)) for row in comparison.table(rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for name, *others in cells:
            pairs = zip(others, widths[1:], strict=True)
            print("  ".join([name.ljust(widths[0]), *(c.rjust(w) for c, w in pairs)]).rstrip())
    for note in comparison.notes:
        print(f"warning: {note}", file=sys.stderr)
