"""`flip`: mirror the image."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from tensorbake.steps import Stage, Step

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class Flip(Step, frozen=True):
    """Mirrors the image."""

    axis: Literal["horizontal", "vertical"]
    """`horizontal` swaps left and right, and `vertical` swaps top and bottom."""

    @property
    def stage(self) -> Stage:
        return Stage.EITHER

    def apply(self, canvas: Canvas) -> None:
        canvas.flip(1 if self.axis == "horizontal" else 0)


STEP = Flip
