"""`resize`: by the short side, into or around a box, to a size, by a factor, or by a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from tensorbake.errors import BadSample
from tensorbake.steps import Outline, Size, Stage, Step
from tensorbake.steps._filters import (
    Filter,
    Passes,
    filter_libraries,
    in_passes,
    refuse_indices,
    require_bytes,
    settle_passes,
)
from tensorbake.steps._sizes import ROUND, Exact, Rounding, Side, describe
from tensorbake.support import versions
from tensorbake.user_code import Call

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


# Ways to compute one side of the result when the other side goes from `old` to `new`. They differ
# in the last bit, and so by a pixel where the exact result is whole or ends in a half.
DERIVE: dict[str, Callable[[int, int, int], float]] = {
    "product": lambda side, old, new: new * side / old,
    "aspect": lambda side, old, new: side / old * new,
    "ratio": lambda side, old, new: side * (new / old),
    "inverse": lambda side, old, new: side / (old / new),
}


class Box(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A size that is fixed (`height`, `width`), or turned to match the image (`long`, `short`)."""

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
    """Resizes by one of `short_side`, `fit`, `cover`, `exact`, `scale` and `size`."""

    short_side: Side | None = None
    """The new short side. The long side becomes `short_side * long / short`."""
    fit: Box | None = None
    """Keeps the aspect, and fits inside a box of `{height, width}`. A box of `{long, short}` is
    turned to match the image, as in mmcv."""
    cover: Box | None = None
    """Keeps the aspect, and covers the box."""
    exact: Exact | None = None
    """Stretches to this size, whatever the aspect."""
    scale: Annotated[float, Meta(ge=1e-5, le=1e5)] | None = None
    """Multiplies each side by this. For a third, write all 16 digits."""
    size: str | Call | None = None
    """Your own function, as `FILE.py:NAME`, which returns the new height and width."""
    filter: Filter
    """The library and its interpolation."""
    enlarge: bool | Filter | None = None
    """`false` never enlarges. A filter's name is used in place of `filter` when either side
    grows."""
    rounding: Rounding | None = None
    """How a computed side is rounded. It is at least 1. `exact` and `size` need no rounding."""
    overshoot: bool | None = None
    """Lets rounding take a side one pixel past the box of `fit`."""
    precision: Literal["float32"] | None = None
    """Resizes floats, with an OpenCV filter. Such a resize may follow `normalize`."""
    passes: Passes | None = None
    """For the `pillow-` filters: which axis is resized first. The default is `width-first`."""
    multiple: Side | None = None
    """Then stretches each side to a multiple of this, and to at least this."""
    multiple_rounding: Rounding | None = None
    """How a side is rounded to `multiple`."""
    min_side: Side | None = None
    """Then stretches any shorter side to this length."""
    first: Literal["product", "aspect", "ratio", "inverse"] | None = None
    """The order of the arithmetic for the computed side."""
    by_factor: bool | None = None
    """Samples at the ratio itself, as `cv2.resize` does with `fx` and `fy`. It needs an OpenCV
    filter and `rounding: half-even`."""

    def __post_init__(self) -> None:
        rules = [self.short_side, self.fit, self.cover, self.exact, self.scale, self.size]
        if rules.count(None) != len(rules) - 1:
            raise ValueError(
                "give exactly one of `short_side`, `fit`, `cover`, `exact`, `scale`, `size`"
            )
        if isinstance(self.size, str):
            force_setattr(self, "size", Call(function=self.size))
        is_exact = self.exact or self.size
        if self.first and (is_exact or self.scale):
            raise ValueError("`first` goes with `short_side`, `fit` or `cover`")
        if self.rounding is None and not is_exact:
            raise ValueError(f"the key `rounding` is required. Choose from: {', '.join(ROUND)}.")
        if self.overshoot and self.fit is None:
            raise ValueError("`overshoot` goes with `fit`")
        if (self.multiple is None) != (self.multiple_rounding is None):
            raise ValueError("`multiple` and `multiple_rounding` go together")
        filters = self._filters
        for key, value in ("precision: float32", self.precision), ("by_factor", self.by_factor):
            if value and not all(name.startswith("opencv") for name in filters):
                raise ValueError(f"`{key}` needs one of OpenCV's filters")
        bends = is_exact or self.multiple or self.min_side or self.first
        if self.by_factor and (bends or self.rounding != "half-even"):
            raise ValueError(
                "`by_factor` has OpenCV's own sizes: it needs `rounding: half-even`, and does "
                "not go with `exact`, `multiple`, `min_side` or `first`"
            )
        # Keys that change nothing are dropped, so that equal recipes share their cached pixels.
        if is_exact:
            force_setattr(self, "rounding", None)
        if self.enlarge in (True, self.filter):
            force_setattr(self, "enlarge", None)
        force_setattr(self, "overshoot", self.overshoot or None)
        force_setattr(self, "by_factor", self.by_factor or None)
        if self.first == ("product" if self.short_side else "ratio"):
            force_setattr(self, "first", None)
        settle_passes(self, *filters)

    @property
    def _filters(self) -> list[str]:
        return [name for name in (self.filter, self.enlarge) if isinstance(name, str)]

    @property
    def call(self) -> Call | None:
        """The `size` function. Once it returns a size, an `exact` resize replaces this step."""
        return self.size if isinstance(self.size, Call) else None

    @property
    def stage(self) -> Stage:
        if self.size:
            return Stage.USER
        return Stage.FINISH if self.precision else Stage.PREPARE

    def libraries(self) -> dict[str, str]:
        if self.precision:
            return versions.of_build("opencv")
        return filter_libraries(self.filter, self.enlarge)

    def plan(self, outline: Outline) -> None:
        if self.precision:
            refuse_indices(outline, "resize of floats")
            outline.floats = True
        else:
            require_bytes(outline, "resize", *self._filters)

    def size_after(self, size: Size) -> Size:
        return self._target(size)[0]

    def apply(self, canvas: Canvas) -> None:
        target, ratio = self._target(canvas.size)
        grows = target[0] > canvas.size[0] or target[1] > canvas.size[1]
        if self.precision:
            canvas.to_floats()
        chosen = self.enlarge if grows and isinstance(self.enlarge, str) else self.filter
        canvas.resize(target, in_passes(chosen, self.passes), ratio, bool(self.by_factor))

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
        ratio, sides = self._unrounded(size)
        if self.enlarge is False and ratio > 1:
            return size, 1.0
        if self.by_factor and round(min(size) * ratio) < 1:
            raise BadSample(f"{describe(size)}, so a side rounds to 0")
        height, width = (max(1, ROUND[str(self.rounding)](side)) for side in sides)
        if self.fit and not self.overshoot:
            box = self.fit.around(size)
            height, width = min(height, box[0]), min(width, box[1])
        return (height, width), ratio

    def _unrounded(self, size: Size) -> tuple[float, list[float]]:
        if self.scale:
            return self.scale, [side * self.scale for side in size]
        if given := self.fit or self.cover:
            pairs = zip(size, given.around(size), strict=True)
            old, new = (min if self.fit else max)(pairs, key=lambda pair: pair[1] / pair[0])
        else:
            assert self.short_side
            old, new = min(size), self.short_side
        first = self.first or ("product" if self.short_side and not self.by_factor else "ratio")
        sides = [DERIVE[first](side, old, new) for side in size]
        if self.short_side:
            sides[size[0] > size[1]] = new
        return new / old, sides


STEP = Resize
