"""The resampling filters, and whose version decides their bytes."""

import os
from typing import Any, Literal

from msgspec.structs import force_setattr

from tensorbake.steps import Outline, Step
from tensorbake.support import versions

Filter = Literal[
    "pillow-nearest",
    "pillow-box",
    "pillow-bilinear",
    "pillow-hamming",
    "pillow-bicubic",
    "pillow-lanczos",
    "opencv-nearest",
    "opencv-linear",
    "opencv-cubic",
    "opencv-area",
    "opencv-lanczos",
    "torch-bilinear",
    "torch-bicubic",
]
Passes = Literal["width-first", "pillow-13"]


def settle_passes(step: Any, *filters: object) -> None:
    """Check a step's `passes`. Drop it if it has no effect, so that cached pixels are shared."""
    names = {name for name in filters if isinstance(name, str) and name.startswith("pillow-")}
    if step.passes and not names:
        raise ValueError("`passes` goes with one of the `pillow-` filters")
    if step.passes == "width-first" or names == {"pillow-nearest"}:
        force_setattr(step, "passes", None)


def in_passes(filter: str, passes: Passes | None) -> str:
    """The filter's name for `Canvas.resize`, which also carries the order of the passes."""
    return f"{filter}@{passes}" if passes and filter.startswith("pillow-") else filter


def filter_libraries(*filters: object) -> dict[str, str]:
    """The library versions for the cache key. Pillow's and torch's filters need none.

    Their arithmetic is fixed in this package.
    """
    if "opencv-cubic" in filters or "opencv-lanczos" in filters:
        return versions.of_build("opencv")
    if any(str(name).startswith("opencv") for name in filters):
        # OpenCV's Arm builds hand resizes to other libraries, which have not been compared.
        return versions.if_untested("opencv") | {"machine": os.uname().machine}
    return {}


def refuse_indices(outline: Outline, work: str) -> None:
    if outline.indices:
        hint = " Use `pillow-nearest` or `opencv-nearest`." * (work == "resize")
        raise ValueError(f"this {work} would blend a mask's indices into other classes.{hint}")


def require_bytes(outline: Outline, work: str = "resize", *filters: object) -> None:
    """Refuse values that are not 8-bit pixels. Nearest filters also accept other integers."""
    if outline.floats:
        raise ValueError(
            f"this {work} works on 8-bit pixels, and an earlier step has made them floats. "
            "Move it before `normalize`."
        )
    if not filters or not all(str(name).endswith("nearest") for name in filters):
        refuse_indices(outline, work)
        if outline.is_wide:
            raise ValueError(f"this {work} works on 8-bit pixels, and these are of another type")


class SizeRule(Step, frozen=True):
    """A resize of 8-bit pixels by a library's rule. Subclasses declare `filter` and `passes`."""

    def __post_init__(self: Any) -> None:
        settle_passes(self, self.filter)

    def libraries(self: Any) -> dict[str, str]:
        return filter_libraries(self.filter)

    def plan(self: Any, outline: Outline) -> None:
        require_bytes(outline, "resize", self.filter)
