"""`remap`: give a mask's classes other numbers."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from msgspec import Meta
from msgspec.structs import force_setattr

from tensorbake.steps import Outline, Stage, Step

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.canvas import Canvas

Whole = Annotated[int, Meta(ge=-(2**31), lt=2**31)]


class Remap(Step, frozen=True):
    """All at once. A number that `values` lacks becomes `default`, or without one stays."""

    is_pointwise: ClassVar[bool] = True

    values: Annotated[dict[Any, Whole], Meta(min_length=1)]
    default: Whole | None = None

    def __post_init__(self) -> None:
        # JSON has only text for keys.
        for key in self.values:
            if not re.fullmatch(r"-?[0-9]{1,10}", str(key)):
                raise ValueError(f"the keys of `values` are whole numbers, not `{key}`")
        values = dict(sorted((int(key), value) for key, value in self.values.items()))
        if len(values) < len(self.values):
            raise ValueError("`values` names a number twice")
        force_setattr(self, "values", values)

    @property
    def stage(self) -> Stage:
        return Stage.EITHER

    def plan(self, outline: Outline) -> None:
        if outline.floats or (outline.channels != 1 and not outline.is_unknown):
            raise ValueError(
                "it works on one channel of whole numbers. Read the mask with `color: index`."
            )
        kept, span = outline.numbers - self.values.keys(), outline.span
        while span and span[0] in self.values:
            span = span[1:]
        while span and span[-1] in self.values:
            span = span[:-1]
        if self.default is not None:
            kept, span = {self.default}, range(0)
        outline.numbers, outline.span = kept | set(self.values.values()), span
        outline.indices = True

    def apply(self, canvas: Canvas) -> None:
        canvas.map_values(self.compute)

    def compute(self, numbers: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        from tensorbake.imaging.whole_numbers import type_for

        old, new = np.array(list(self.values)), list(self.values.values())
        others = numbers if self.default is None else self.default
        dtype = type_for([*new, self.default or 0], numbers.dtype if others is numbers else None)
        places = old.searchsorted(numbers).clip(max=len(old) - 1)
        return np.where(old[places] == numbers, np.array(new)[places], others).astype(dtype)


STEP = Remap
