"""Count targets' classes, measure their mean and std, and find images that they share.

It reads the sources, and needs no build. The mean and std are those of the pixels from 0 to 1,
after the recipe has resized and cropped them, and before it pads or normalises them.
"""

import argparse
import json
from typing import Any

from tensorbake.cli._settings import add_config_options, read_config
from tensorbake.errors import UserError
from tensorbake.support.wording import counted, printable, some_of, table

SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="+", metavar="TARGET")
    add_config_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.diagnose.stats import equal_sources, measure

    if arguments.json and "shared" in arguments.targets:
        raise UserError("`shared` is a field of the JSON, so a target of that name cannot be in it")
    config = read_config(arguments)
    targets = {name: measure(config, name) for name in dict.fromkeys(arguments.targets)}
    groups = equal_sources(targets)
    leaks = [group for group in groups if group[0][0] != group[-1][0]]
    fields: dict[str, Any] = {
        name: {key: value for key, value in found._asdict().items() if key != "sources"}
        | {"leaked": sorted(source for group in leaks for own, source in group if own == name)}
        for name, found in targets.items()
    }
    if arguments.json:
        shared = [[source for _, source in group] for group in groups]
        print(json.dumps(fields | {"shared": shared}, indent=2))
        return 0
    for name, own in fields.items():
        _print_target(name, own)
    if len(targets) > 1:
        _print_groups("are in more than one target", leaks)
    _print_groups("are repeated within a target", [g for g in groups if g[0][0] == g[-1][0]])
    return 0


def _print_target(name: str, fields: dict[str, Any]) -> None:
    classes = list(fields["per_class"].items())
    print(
        f"{name}: {counted(fields['samples'], 'sample')}"
        + f" in {len(classes):,} classes" * bool(classes)
    )
    rows = [
        (key, f"[{', '.join(f'{v:.4f}' for v in fields[key])}]")
        for key in ("mean", "std")
        if fields[key]
    ]
    rows += [(f"{label:.50}", counted(count, "sample")) for label, count in classes[:SHOWN]]
    if rest := [count for _, count in classes[SHOWN:]]:
        rows.append((f"and {len(rest):,} more", f"{min(rest):,} to {max(rest):,} samples each"))
    if rows:
        print(table(rows))
    if fields["skipped"]:
        print(f"  warning: skipped what cannot be read: {some_of(fields['skipped'])}")


def _print_groups(what: str, groups: list[list[tuple[str, str]]]) -> None:
    print(f"Images that {what}: {len(groups):,}" if groups else f"No images {what}.")
    for group in groups[:SHOWN]:
        print(printable("  " + " = ".join(f"{name}: {source}" for name, source in group[:SHOWN])))
    if groups[SHOWN:]:
        print("  --json lists them all.")
