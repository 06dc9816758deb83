"""`channels`: pick, repeat or reorder the channels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from tensorbake.steps import Outline, Step

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class Channels(Step, frozen=True):
    """Picks, repeats or reorders channels."""

    take: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(min_length=1, max_length=4)]
    """The old channel for each new one. `[0]` keeps the first, and `[0, 0, 0]` makes three channels
    of a grey image."""

    @property
    def moves_pixels(self) -> bool:
        return False

    def plan(self, outline: Outline) -> None:
        if outline.normalization or outline.floats:
            raise ValueError("it must come before the steps that make floats, such as `normalize`")
        if max(self.take) >= outline.channels and not outline.is_unknown:
            last = outline.channels - 1
            raise ValueError(f"there is no channel {max(self.take)}: the last one is {last}")
        outline.channels = len(self.take)

    def apply(self, canvas: Canvas) -> None:
        canvas.take_channels(self.take)
        if canvas.channels == 1:
            canvas.color = "gray"


STEP = Channels
