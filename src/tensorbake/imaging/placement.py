"""Where the original image lies in the current one: what maps a box back to the source."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from tensorbake.imaging import Size

EDGES = ("top", "left", "bottom", "right")


class Placement(Struct):
    """Current position = original position * scale + offset. Pairs are (y, x)."""

    original: Size
    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0, 0)
    padding: tuple[int, ...] = (0, 0, 0, 0)
    # The ratio that the resizes were asked for, before rounding; None once one bends the aspect.
    ratio: float | None = 1.0

    def resize(self, old: Size, new: Size, ratio: float | None) -> None:
        y, x = new[0] / old[0], new[1] / old[1]
        self.scale = self.scale[0] * y, self.scale[1] * x
        self.offset = self.offset[0] * y, self.offset[1] * x
        self.ratio = self.ratio * ratio if self.ratio and ratio else None
        if any(self.padding):
            self.padding = tuple(
                int(p * s) for p, s in zip(self.padding, (y, x, y, x), strict=True)
            )

    def reframe(self, old: Size, new: Size, top: int, left: int) -> None:
        """Put the old frame at (top, left) in the new one. Negative for a crop."""
        self.offset = self.offset[0] + top, self.offset[1] + left
        added = top, left, new[0] - old[0] - top, new[1] - old[1] - left
        self.padding = tuple(
            min(max(0, had + more), side)
            for had, more, side in zip(self.padding, added, new * 2, strict=True)
        )

    def facts(self, size: Size, channels: int) -> dict[str, Any]:
        top, left, bottom, right = self.padding
        height, width = size[0] - top - bottom, size[1] - left - right
        return {
            "ori_shape": [*self.original, channels],
            "img_shape": [height, width, channels],
            "scale_factor": self.ratio or [self.scale[1], self.scale[0]],
            "scale": {"x": self.scale[1], "y": self.scale[0]},
            "offset": {"x": float(self.offset[1]), "y": float(self.offset[0])},
            "padding": {"top": top, "left": left, "bottom": bottom, "right": right},
            "valid_ratio": width / size[1],
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Placement:
        scale, offset, ratio = facts["scale"], facts["offset"], facts["scale_factor"]
        return cls(
            (facts["ori_shape"][0], facts["ori_shape"][1]),
            (scale["y"], scale["x"]),
            (offset["y"], offset["x"]),
            tuple(facts["padding"][edge] for edge in EDGES),
            ratio if isinstance(ratio, float) else None,
        )
