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
    """Renumbers the classes of a mask."""

    is_pointwise: ClassVar[bool] = True

    values: Annotated[dict[Any, Whole], Meta(min_length=1)] | None = None
    """The new number for each old one. All replacements apply at once."""
    default: Whole | None = None
    """The new number for any that `values` does not name."""
    offset: Whole | None = None
    """In place of `default`: added to any number that `values` does not name."""

    def __post_init__(self) -> None:
        if self.values is None and self.offset is None:
            raise ValueError("give `values`, `offset` or both")
        if self.default is not None and self.offset is not None:
            raise ValueError(
                "`default` and `offset` both say what the other numbers become. Give one."
            )
        if self.values is None:
            return
        # JSON turns integer keys into text, so accept both.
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
        values, offset = self.values or {}, self.offset or 0
        kept, span = outline.numbers - values.keys(), outline.span
        while span and span[0] in values:
            span = span[1:]
        while span and span[-1] in values:
            span = span[:-1]
        kept, span = {one + offset for one in kept}, range(span.start + offset, span.stop + offset)
        if self.default is not None:
            kept, span = {self.default}, range(0)
        outline.numbers, outline.span = kept | set(values.values()), span
        outline.indices = True

    def apply(self, canvas: Canvas) -> None:
        canvas.map_values(self.compute)

    def compute(self, numbers: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        from tensorbake.imaging.whole_numbers import type_for

        values, others = self.values or {}, numbers if self.default is None else self.default
        new = [*values.values(), self.default or 0]
        dtype = type_for(new, numbers.dtype if others is numbers else None)
        if self.offset:
            others, held = numbers.astype(np.int64) + self.offset, np.iinfo(numbers.dtype)
            dtype = type_for([*new, held.min + self.offset, held.max + self.offset])
        if not values:
            return np.asarray(others, dtype)
        old = np.array(list(values))
        places = old.searchsorted(numbers).clip(max=len(old) - 1)
        return np.where(old[places] == numbers, np.array(new)[places], others).astype(dtype)


STEP = Remap
