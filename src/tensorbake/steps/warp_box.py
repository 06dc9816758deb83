"""`warp_box`: the sample's box, widened and warped to a fixed size, as pose models want it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from tensorbake.errors import UserError
from tensorbake.steps import Outline, Size, Step
from tensorbake.steps._filters import require_bytes
from tensorbake.steps._sizes import Side

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas

USUAL_PADDING = 1.25


class WarpBox(Step, frozen=True, kw_only=True):
    """Warps the sample's box to a fixed size, as top-down pose models do."""

    height: Side
    """The height of the result."""
    width: Side
    """The width of the result."""
    like: Literal["mmpose", "mmpose-0.29", "mmpose-1", "hrnet", "transpose", "centernet"] = "mmpose"
    """Whose arithmetic to follow, which includes whether the box is clipped to the image."""
    padding: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    """The factor by which the box is enlarged. The default is 1.25."""
    clip: bool | None = None
    """`false` never clips the box. Set it for a detector's boxes, which loaders do not clip."""

    def __post_init__(self) -> None:
        if self.like == "centernet" and (self.padding, self.clip) != (None, None):
            raise ValueError("`like: centernet` warps the whole image, without `padding` or `clip`")
        if self.like == "mmpose" and self.clip:
            raise ValueError("`like: mmpose` does not clip. The other conventions do.")

    @property
    def needs_box(self) -> bool:
        return self.like != "centernet"

    def plan(self, outline: Outline) -> None:
        require_bytes(outline, "warp")

    def size_after(self, size: Size) -> Size:
        return self.height, self.width

    def apply(self, canvas: Canvas) -> None:
        from tensorbake.imaging import pose_boxes

        target = self.height, self.width
        if not self.needs_box:
            canvas.warp(pose_boxes.whole_image_matrix(canvas.size, target), target)
            return
        if (box := canvas.box) is None:
            raise UserError("`warp_box` needs samples with boxes, such as COCO's `samples: boxes`")
        if not canvas.placement.is_known:
            raise UserError(
                "`warp_box` cannot find the box, as a function changed the image's size"
            )
        if self.clip is not False:
            box = pose_boxes.clipped(box, canvas.size, self.like)
        padding = self.padding or USUAL_PADDING
        canvas.warp(pose_boxes.box_matrix(box, target, padding, self.like), target)


STEP = WarpBox
