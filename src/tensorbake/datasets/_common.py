"""Checks that several dataset kinds share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tensorbake.datasets import Context
from tensorbake.errors import UserError, describe_os_error


@contextlib.contextmanager
def reporting_os_errors() -> Iterator[None]:
    """Also a decorator. A file that cannot be opened is the user's to mend."""
    try:
        yield
    except OSError as error:
        raise UserError(describe_os_error(error)) from None


def refuse_devkit_order(kind: str, context: Context) -> None:
    if context.label_order != "sorted":
        raise UserError(
            f"`label_order: {context.label_order}` needs a dataset of kind `imagenet`, not `{kind}`"
        )


def choose_split(split: str | None, present: list[str], root: Path) -> str:
    """The split that was asked for, or the only one."""
    if split is None and len(present) == 1:
        return present[0]
    if split is None:
        raise UserError(
            f"{root} holds the splits {' and '.join(present)}. Set the target's `split`."
        )
    if split not in present:
        raise UserError(f"{root} has no `{split}` split, only {' and '.join(present)}")
    return split
