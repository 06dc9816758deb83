"""`resize`: by the short side, into a box, to an exact size, or by a factor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from tensorbake.steps import Half, Outline, Size, Step
from tensorbake.steps._filters import (
    Filter,
    Passes,
    filter_libraries,
    in_passes,
    require_bytes,
    settle_passes,
)
from tensorbake.steps._sizes import ROUND, Rounding, Side
from tensorbake.support import versions

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class Exact(Struct, frozen=True, forbid_unknown_fields=True):
    height: Side
    width: Side


class Box(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Upright (`height`, `width`), or turned to match the image (`long`, `short`)."""

    height: Side | None = None
    width: Side | None = None
    long: Side | None = None
    short: Side | None = None

    def __post_init__(self) -> None:
        given = [side is not None for side in (self.height, self.width, self.long, self.short)]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise ValueError("give `height` and `width`, or `long` and `short`")
        if self.long and self.short and self.long < self.short:
            raise ValueError("`long` is less than `short`")

    def around(self, size: Size) -> Size:
        if self.long and self.short:
            return (self.long, self.short) if size[0] > size[1] else (self.short, self.long)
        assert self.height and self.width
        return self.height, self.width


class Resize(Step, frozen=True, kw_only=True):
    """`overshoot` lets rounding pass the box. `precision` resizes floats instead of bytes.

    `multiple` and `min_side` then stretch the sides, whatever rule gave them.
    """

    short_side: Side | None = None
    fit: Box | None = None
    exact: Exact | None = None
    scale: Annotated[float, Meta(ge=1e-5, le=1e5)] | None = None
    filter: Filter
    enlarge: bool | Filter | None = None
    rounding: Rounding | None = None
    overshoot: bool | None = None
    precision: Literal["float32"] | None = None
    passes: Passes | None = None
    multiple: Side | None = None
    multiple_rounding: Rounding | None = None
    min_side: Side | None = None

    def __post_init__(self) -> None:
        if [self.short_side, self.fit, self.exact, self.scale].count(None) != 3:
            raise ValueError("give exactly one of `short_side`, `fit`, `exact` and `scale`")
        if self.rounding is None and self.exact is None:
            raise ValueError(f"the key `rounding` is required. Choose from: {', '.join(ROUND)}.")
        if self.overshoot and self.fit is None:
            raise ValueError("`overshoot` goes with `fit`")
        if (self.multiple is None) != (self.multiple_rounding is None):
            raise ValueError("`multiple` and `multiple_rounding` go together")
        filters = [name for name in (self.filter, self.enlarge) if isinstance(name, str)]
        if self.precision and not all(name.startswith("opencv") for name in filters):
            raise ValueError("`precision: float32` needs one of OpenCV's filters")
        # Keys that change nothing are dropped, so that equal recipes share their cached pixels.
        if self.exact:
            force_setattr(self, "rounding", None)
        if self.enlarge in (True, self.filter):
            force_setattr(self, "enlarge", None)
        force_setattr(self, "overshoot", self.overshoot or None)
        settle_passes(self, *filters)

    @property
    def half(self) -> Half:
        return Half.FINISH if self.precision else Half.PREPARE

    def libraries(self) -> dict[str, str]:
        if self.precision:
            return versions.of_build("opencv")
        return filter_libraries(self.filter, self.enlarge)

    def plan(self, outline: Outline) -> None:
        if self.precision:
            outline.floats = True
        else:
            require_bytes(outline)

    def size_after(self, size: Size) -> Size:
        return self._target(size)[0]

    def apply(self, canvas: Canvas) -> None:
        target, ratio = self._target(canvas.size)
        grows = target[0] > canvas.size[0] or target[1] > canvas.size[1]
        if self.precision:
            canvas.to_floats()
        chosen = self.enlarge if grows and isinstance(self.enlarge, str) else self.filter
        canvas.resize(target, in_passes(chosen, self.passes), ratio)

    def _target(self, size: Size) -> tuple[Size, float | None]:
        """The new size, and the ratio that both sides were derived from, if there is one."""
        target, ratio = self._by_rule(size)
        if not (self.multiple or self.min_side):
            return target, ratio
        height, width = (max(self._to_multiple(side), self.min_side or 1) for side in target)
        return (height, width), ratio if (height, width) == target else None

    def _to_multiple(self, side: int) -> int:
        if not self.multiple:
            return side
        return max(1, ROUND[str(self.multiple_rounding)](side / self.multiple)) * self.multiple

    def _by_rule(self, size: Size) -> tuple[Size, float | None]:
        height, width = size
        if self.exact:
            if self.enlarge is False:
                return (min(height, self.exact.height), min(width, self.exact.width)), None
            return (self.exact.height, self.exact.width), None
        rounded = ROUND[str(self.rounding)]
        if self.fit:
            box = self.fit.around(size)
            ratio = min(box[0] / height, box[1] / width)
            target = max(1, rounded(height * ratio)), max(1, rounded(width * ratio))
            if not self.overshoot:
                target = min(target[0], box[0]), min(target[1], box[1])
        elif self.scale:
            ratio = self.scale
            target = max(1, rounded(height * ratio)), max(1, rounded(width * ratio))
        else:
            assert self.short_side
            ratio = self.short_side / min(size)
            long = rounded(self.short_side * max(size) / min(size))
            target = (long, self.short_side) if height > width else (self.short_side, long)
        return (size, 1.0) if self.enlarge is False and ratio > 1 else (target, ratio)


STEP = Resize
