"""What the driver prints, and what it keeps Snakemake from printing."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from tensorbake.builder.plan.staleness import Plan
from tensorbake.driver.interruption import Interruption
from tensorbake.driver.summary import job_errors
from tensorbake.errors import UserError, describe_os_error


def say(target: str, lines: list[str]) -> None:
    for line in lines:
        print(f"{target}: {line}", file=sys.stderr)


@contextlib.contextmanager
def reporting_mistakes() -> Iterator[None]:
    """Snakemake would add a traceback to any exception, so say what is wrong and leave."""
    try:
        yield
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {describe_os_error(error)}")


class Quiet(logging.Filter):
    """Keep Snakemake's account of each job off the console, and of a failure that we explain."""

    def __init__(self, plans: list[Plan], interruption: Interruption) -> None:
        super().__init__()
        self._interruption = interruption
        self._plans = list(plans)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or self._interruption.happened:
            return False
        return not any(map(job_errors, self._plans))
