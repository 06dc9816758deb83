"""Images of whole numbers that a byte may not hold, such as masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Every tensor type can hold the values from 0 to this.
ALWAYS_HELD = 127


def type_for(numbers: Sequence[int], beside: np.dtype[Any] | None = None) -> np.dtype[Any]:
    """The narrowest integer type that holds `numbers`, and all values of the type `beside`."""
    types = [np.min_scalar_type(number) for number in (0, min(numbers), max(numbers))]
    found = np.result_type(*types, beside or np.uint8)
    return found if found.kind in "iu" else np.dtype(np.int64)


def unusual(values: NDArray[Any]) -> list[int]:
    """The distinct values that some type cannot hold, in ascending order."""
    if values.min() >= 0 and values.max() <= ALWAYS_HELD:
        return []
    return distinct(values[(values < 0) | (values > ALWAYS_HELD)])


def distinct(values: NDArray[Any]) -> list[int]:
    is_small = values.dtype in (np.uint8, np.uint16)
    found = np.flatnonzero(np.bincount(values.ravel())) if is_small else np.unique(values)
    return list(map(int, found))


def nearest_places(
    library: str, dtype: np.dtype[Any], old: int, new: int, factor: float | None
) -> NDArray[np.intp]:
    """For each new row or column, the old one that the library's nearest filter takes."""
    if library == "opencv":
        places = np.arange(new) * (1 / (factor or new / old))
    elif dtype == np.uint16:
        places = (np.arange(new) + 0.5) * (old / new)
    else:
        # For other types, Pillow keeps a running sum, which rounds differently.
        places = np.append(0.5 * (old / new), np.full(new - 1, old / new)).cumsum()
    return np.minimum(places.astype(np.intp), old - 1)
