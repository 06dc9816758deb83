"""The `--require` option, which makes a command fail when a score misses a bound."""

import argparse

from tensorbake.config.evaluations import check_requirements
from tensorbake.config.reading import parse_value
from tensorbake.errors import UserError


def add_require_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="fail below this value, or above it for an error; may be repeated",
    )


def requirements(arguments: argparse.Namespace, fields: tuple[str, ...]) -> dict[str, float]:
    found: dict[str, float] = {}
    for text in arguments.require:
        given = parse_value(text, ("evaluations", "", "require"))
        pairs = given if isinstance(given, dict) else dict([text.partition("=")[::2]])
        try:
            found |= {name: float(value) for name, value in pairs.items()}
        except (ValueError, TypeError):
            raise UserError(f"--require {text}: expected FIELD=VALUE, as in top1=0.75") from None
    try:
        check_requirements(found, fields)
    except ValueError as error:
        raise UserError(str(error)) from None
    return found
