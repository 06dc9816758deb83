"""Report the cache's size, and trim it by size or age. Outputs are never touched."""

import argparse
import contextlib
import os
import re
import time
from collections.abc import Callable

from tensorbake.cache.trimming import CacheFile, entries, surplus
from tensorbake.cli._settings import add_config_options, read_config
from tensorbake.support.wording import counted, size_text

DAY = 24 * 3600
BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
SECONDS = {"s": 1, "h": 3600, "": DAY, "d": DAY, "w": 7 * DAY}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-size",
        type=_quantity(BYTES, "20GB"),
        metavar="SIZE",
        help="remove the least recently used entries down to this size, such as 20GB",
    )
    parser.add_argument(
        "--max-age",
        type=_quantity(SECONDS, "30d"),
        metavar="AGE",
        help="remove entries that were not used for this long, such as 30d or 8w",
    )
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    cache_dir = read_config(arguments).cache_dir
    found = entries(cache_dir)
    days = f", the oldest unused for {(time.time() - found[0][0]) / DAY:.0f} days" if found else ""
    print(f"{cache_dir}: {_amount(found)}{days}")
    if arguments.max_size is None and arguments.max_age is None:
        print("Trim it with --max-size or --max-age.")
        return 0
    chosen = surplus(found, arguments.max_size, arguments.max_age)
    if not arguments.dry_run:
        for entry in chosen:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(entry.path)
    print(f"{'would remove' if arguments.dry_run else 'removed'} {_amount(chosen)}")
    return 0


def _amount(found: list[CacheFile]) -> str:
    return f"{size_text(sum(entry.size for entry in found))} in {counted(len(found), 'file')}"


def _quantity(units: dict[str, int], example: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        found = re.fullmatch(r"(\d+\.?\d*) *([a-z]*)", text.lower())
        if not found or found[2] not in units:
            raise argparse.ArgumentTypeError(f"expected something like {example}, got `{text}`")
        return float(found[1]) * units[found[2]]

    return parse
