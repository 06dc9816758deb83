"""The work behind the steps: decoding, a lazy canvas, resampling and table lookup.

Planning imports this module for its types, so it must not import numpy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy.typing import NDArray

Size = tuple[int, int]  # height, width
PerChannel = float | tuple[float, ...]


class Picture(NamedTuple):
    """A C-contiguous array, and JSON-ready facts about how it was made."""

    array: NDArray[Any]
    facts: dict[str, Any]
    warnings: tuple[str, ...] = ()
