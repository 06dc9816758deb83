"""Recipe steps. Each public module is one step, and names its `Step` subclass as `STEP`.

Planning imports these modules, so they import numpy and the like only inside `apply`.
"""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct, field

from tensorbake.imaging import PerChannel, Size

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas
    from tensorbake.user_code import Call

__all__ = ["Outline", "PerChannel", "Size", "Stage", "Step"]


class Stage(enum.Enum):
    """Where a step runs. Steps after a FINISH step run there too, unless a USER step follows."""

    PREPARE = enum.auto()  # Costly, and gives bytes: its result is cached.
    FINISH = enum.auto()  # Cheap, or gives floats: redone whenever an output is written.
    EITHER = enum.auto()  # Cheap: left to FINISH unless a PREPARE step follows.
    USER = enum.auto()  # May fail on any image, so it is cached, and so is every step before it.


class Outline(Struct):
    """What planning knows about the image after some of the steps."""

    channels: int = 3
    floats: bool = False
    indices: bool = False  # Whether the values are class numbers, which must not be blended.
    is_wide: bool = False  # Whether a user's function gave whole numbers that are not uint8.
    # Integers that may occur, and that the output's type must hold. Some come from the steps' keys.
    # The others are known once an image is decoded, when the remaining steps are planned again.
    numbers: set[int] = field(default_factory=set)
    span: range = range(0)
    # After a user's function all of the above is unknown. The steps that follow it are planned
    # again once it has returned an array.
    is_unknown: bool = False
    is_normalized: bool = False
    # The mean and std that lead back to pixels: pixel = value * std + mean.
    normalization: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    layout: str = "hwc"
    dtype: str | None = None  # Set by the step that makes the output.

    @property
    def are_bytes(self) -> bool:
        """Whether the values are 8-bit pixels."""
        return not (self.floats or self.indices or self.is_wide)

    def standardise(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        """Note that each value becomes `(value - mean) / std`."""
        if self.normalization:
            # The lengths differ only where the number of channels is unknown.
            parts = list(zip(*self.normalization, mean, std, strict=False))
            mean = tuple(old_mean + new * old_std for old_mean, old_std, new, _ in parts)
            std = tuple(old_std * new for _, old_std, _, new in parts)
        self.normalization, self.floats = (mean, std), True

    def per_channel(self, key: str, value: PerChannel) -> tuple[float, ...]:
        values = value if isinstance(value, tuple) else (value,) * self.channels
        if len(values) != self.channels and not self.is_unknown:
            raise ValueError(
                f"`{key}` needs one value for each channel: {self.channels}, not {len(values)}"
            )
        if not all(abs(number) < 1e38 for number in values):
            raise ValueError(f"`{key}` must be a finite number")
        return values


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """A step's keys are its fields. `__post_init__` may raise ValueError to refuse them."""

    # Part of the cache key. Raise it whenever the same keys would give other bytes or metadata.
    version: ClassVar[int] = 1
    # Whether the step only maps each value independently, or sets the layout, at any image size.
    is_pointwise: ClassVar[bool] = False

    @property
    def moves_pixels(self) -> bool:
        """Whether it may put a part of the image in another place."""
        return not self.is_pointwise

    @property
    def needs_box(self) -> bool:
        """Whether it reads `canvas.box`."""
        return False

    @property
    def call(self) -> Call | None:
        """The user's function that the step runs, if any. Such a step's stage is USER."""
        return None

    @property
    def stage(self) -> Stage:
        return Stage.PREPARE

    def libraries(self) -> dict[str, str]:
        """The versions of the libraries that decide this step's bytes, for the cache key."""
        return {}

    def plan(self, outline: Outline) -> None:
        """Update `outline`, or raise ValueError with the reason why the step cannot come here."""

    def postponed(self) -> Step | None:
        """A part of this step that waits until the values have been normalised."""
        return None

    def size_after(self, size: Size) -> Size:
        """The size that an image of `size` gets. Raises BadSample."""
        return size

    def apply(self, canvas: Canvas) -> None:
        """Record the work for images of the canvas's size. This runs once for each size.

        `export` also calls it with a symbolic size from a graph. So round with `math`'s functions
        or `round`: `int` and `float` cannot return a symbolic value.
        """
        raise NotImplementedError
