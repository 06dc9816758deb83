"""`rescale`: multiply or divide each value, for arithmetic that `normalize` cannot express."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from tensorbake.steps import Outline, PerChannel, Stage, Step

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.canvas import Canvas


class Rescale(Step, frozen=True, kw_only=True):
    """Multiplies or divides each value. Give `multiply` or `divide`."""

    is_pointwise: ClassVar[bool] = True

    multiply: PerChannel | None = None
    """One factor, or one for each channel."""
    divide: PerChannel | None = None
    """One divisor, or one for each channel."""
    precision: Literal["float32", "float64"]
    """The type in which to compute."""

    def __post_init__(self) -> None:
        if (self.multiply is None) == (self.divide is None):
            raise ValueError("give either `multiply` or `divide`")

    @property
    def stage(self) -> Stage:
        return Stage.FINISH

    def plan(self, outline: Outline) -> None:
        key = "divide" if self.multiply is None else "multiply"
        numbers = outline.per_channel(key, getattr(self, key))
        if min(map(abs, numbers)) < 1e-30:
            raise ValueError(f"`{key}` must not be 0")
        divisors = numbers if key == "divide" else tuple(1 / number for number in numbers)
        # Values read with `color: index` may be depths, or a mask of 0 and 255, not classes.
        outline.indices = False
        outline.standardise((0.0,) * len(divisors), divisors)

    def apply(self, canvas: Canvas) -> None:
        canvas.map_values(self.compute)

    def compute(self, values: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        result = values.astype(self.precision)
        if self.multiply is None:
            result /= np.array(self.divide, self.precision)
        else:
            result *= np.array(self.multiply, self.precision)
        return result


STEP = Rescale
