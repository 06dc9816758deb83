"""Checks shared by JSON and `.npz` array files, which hold rows, their labels and a shape."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from tensorbake.errors import UserError
from tensorbake.samples import Sample
from tensorbake.support.limits import Limits

KEYS = ("data", "label", "shape")


class ArrayListing(NamedTuple):
    samples: list[Sample]
    shape: tuple[int, int, int]


def row_name(split: str, row: int) -> str:
    """The row number is zero-padded, so that sorting by name keeps the rows in order."""
    return f"{split}/{row:08d}"


def require_keys(present: list[str], needed: tuple[str, ...], path: Path) -> None:
    for key in needed:
        if key not in present:
            raise UserError(f"{path} has no `{key}`. Its keys are: {', '.join(present) or 'none'}.")


def check_row_count(rows: int, path: Path, limits: Limits) -> None:
    if rows > limits.max_rows:
        raise UserError(
            f"{path} has more than {limits.max_rows:,} rows. Raise `limits.max_rows` to read it."
        )


def check_size(rows: int, row_bytes: int, path: Path, limits: Limits) -> None:
    check_row_count(rows, path, limits)
    if row_bytes > limits.max_member_mb << 20:
        raise UserError(
            f"{path}: a row has {row_bytes:,} bytes, which is over the limit of "
            f"{limits.max_member_mb} MB. Raise `limits.max_member_mb` to read it."
        )


def checked_shape(value: Any, path: Path) -> tuple[int, int, int]:
    sides = [_whole(side) for side in value] if isinstance(value, list) else []
    if len(sides) != 3 or not all(side and side > 0 for side in sides):
        raise UserError(f"{path}: `shape` must be [channels, height, width], not {value!s:.60}")
    channels, height, width = (int(side) for side in value)
    return channels, height, width


def checked_labels(value: Any, rows: int, path: Path) -> list[int]:
    if not isinstance(value, list):
        raise UserError(f"{path}: `label` must be a list, not {value!s:.60}")
    if len(value) != rows:
        raise UserError(f"{path}: `data` has {rows:,} rows, but `label` has {len(value):,} labels")
    if not rows:
        raise UserError(f"{path}: `data` has no rows")
    labels = []
    for row, given in enumerate(value):
        label = _whole(given[0] if isinstance(given, list) and len(given) == 1 else given)
        if label is None or not -(2**31) <= label < 2**31:
            raise UserError(
                f"{path}: the label of row {row} must be a whole number of 32 bits, "
                f"not {given!r:.60}"
            )
        labels.append(label)
    return labels


def shape_mismatch(row_shape: tuple[int, ...], shape: tuple[int, ...]) -> str | None:
    """Why a row does not fit `shape`, or None if it does.

    A nested row must already have that shape, because reshaping would scramble its channels.
    """
    if len(row_shape) == 1:
        if row_shape[0] == math.prod(shape):
            return None
        return f"has {row_shape[0]:,} values, but `shape` {list(shape)} needs {math.prod(shape):,}"
    if [side for side in row_shape if side != 1] == [side for side in shape if side != 1]:
        return None
    return f"has the shape {list(row_shape)}, but `shape` is {list(shape)}"


def _whole(value: Any) -> int | None:
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return None
