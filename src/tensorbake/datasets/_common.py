"""Checks that several dataset kinds share."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tensorbake.datasets import Context
from tensorbake.errors import UserError, describe_os_error
from tensorbake.sources.names import existing_path, is_image, one_form_of_each, spell
from tensorbake.sources.sample import Sample
from tensorbake.support.wording import some_of


@contextlib.contextmanager
def reporting_os_errors() -> Iterator[None]:
    """Also a decorator. A file that cannot be opened is the user's to mend."""
    try:
        yield
    except OSError as error:
        raise UserError(describe_os_error(error)) from None
    except MemoryError:
        raise UserError("there is too little memory to list the dataset") from None


def refuse_devkit_order(kind: str, context: Context) -> None:
    if context.label_order != "sorted":
        raise UserError(
            f"`label_order: {context.label_order}` needs a dataset of kind `imagenet`, not `{kind}`"
        )


def reject(sample: Sample, cause: str) -> None:
    """Make it a bad sample, which is reported or skipped like one that cannot be decoded."""
    sample.reader, sample.member, sample.unpacking = "unreadable", cause, None


def declared_file(root: Path, name: str, key: str) -> Path:
    """A file that the config names, as a name inside the dataset or as a path."""
    inside = root / name
    return inside if name and inside.exists() else existing_path(name, key)


def archives_in(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    """A dataset's published archives."""
    if not folder.is_dir():
        return []
    names = sorted(filter(pattern.fullmatch, os.listdir(folder)))
    return one_form_of_each(folder / name for name in names if (folder / name).is_file())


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
