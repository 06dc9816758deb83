"""Checks that several dataset kinds share."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tensorbake.datasets import Context
from tensorbake.errors import UserError, describe_os_error
from tensorbake.sources.names import is_image, spell
from tensorbake.support.wording import some_of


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


def loose_images(folder: Path) -> list[str]:
    """The images that lie directly in a folder."""
    names = map(spell, os.listdir(os.fsencode(folder)))
    return [name for name in names if name[0] != "." and is_image(name)]


def note_images_outside(split_path: Path, root: Path) -> list[str]:
    """A subfolder that is named like a split must not hide the images beside it silently."""
    if split_path == root or not (names := loose_images(root)):
        return []
    return [
        f"warning: reading {split_path.relative_to(root)}, and leaving out the images that lie "
        f"directly in {root}: {some_of(names)}"
    ]
