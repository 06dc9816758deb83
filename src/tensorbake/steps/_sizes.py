"""Sides, and the ways to round them."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta

from tensorbake.steps import Size

Side = Annotated[int, Meta(ge=1, le=65_500)]  # The most that a JPEG can hold.
Rounding = Literal["floor", "half-up", "half-even", "ceil"]

ROUND: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "half-up": lambda value: math.floor(value + 0.5),
    "half-even": round,
    "ceil": math.ceil,
}


def describe(size: Size) -> str:
    return f"{size[0]} high and {size[1]} wide"
