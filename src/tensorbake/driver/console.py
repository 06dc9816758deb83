"""What the driver prints."""

import contextlib
import sys
from collections.abc import Iterator

from tensorbake.errors import UserError, describe_os_error


def say(target: str, lines: list[str]) -> None:
    for line in lines:
        print(f"{target}: {line}", file=sys.stderr)


@contextlib.contextmanager
def reporting_mistakes() -> Iterator[None]:
    """Exit with just the error's message, because Snakemake would add a traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {describe_os_error(error)}")
    except MemoryError:
        sys.exit("error: planning ran out of memory")
