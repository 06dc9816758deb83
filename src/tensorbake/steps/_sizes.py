"""Sides, and the ways to round them."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tensorbake.steps import Size

LONGEST_SIDE = 65_500  # The most that a JPEG can hold.
Side = Annotated[int, Meta(ge=1, le=LONGEST_SIDE)]
Margin = Annotated[int, Meta(ge=0, le=LONGEST_SIDE)]
Rounding = Literal["floor", "half-up", "half-even", "ceil"]
Align = Literal["center", "top-left", "top-right", "bottom-left", "bottom-right"]

ROUND: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "half-up": lambda value: math.floor(value + 0.5),
    "half-even": round,
    "ceil": math.ceil,
}


class Exact(Struct, frozen=True, forbid_unknown_fields=True):
    height: Side
    width: Side


def corner(inner: Size, outer: Size, align: Align | None, rounding: Rounding | None) -> Size:
    """The top and left of one rectangle within another. By default it is centred, rounding down."""
    rows, columns = outer[0] - inner[0], outer[1] - inner[1]
    if align is None or align == "center":
        rounded = ROUND[rounding or "floor"]
        return rounded(rows / 2), rounded(columns / 2)
    return rows * align.startswith("bottom"), columns * align.endswith("right")


def describe(size: Size) -> str:
    return f"{size[0]} high and {size[1]} wide"
