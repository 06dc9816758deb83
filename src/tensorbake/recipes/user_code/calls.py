"""Fit the functions of a recipe's `python` steps in between its other steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tensorbake.errors import UserError
from tensorbake.imaging import ImageArray, SourceImage, Tile
from tensorbake.recipes.checking import outline_of, plan_again
from tensorbake.recipes.user_code.function import UserFunction
from tensorbake.steps import Step
from tensorbake.steps.python import Python

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.canvas import Canvas
    from tensorbake.support.limits import Limits

MAX_COLOR_CHANNELS = 4


class UserSteps:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._functions = {
            place: UserFunction(step)
            for place, step in enumerate(steps)
            if isinstance(step, Python)
        }

    def identity(self) -> object:
        return [function.code.identity for function in self._functions.values()]

    def files(self) -> dict[str, str]:
        return {k: v for one in self._functions.values() for k, v in one.code.files.items()}

    def load(self) -> None:
        for one in self._functions.values():
            _ = one.function

    def open(self, source: SourceImage, limits: Limits) -> Canvas | ImageArray:
        """Call a first step, which reads the file itself. A last step gives a Picture."""
        from tensorbake.imaging.canvas import Canvas
        from tensorbake.imaging.headers import stored_size
        from tensorbake.imaging.placement import Placement

        _refuse_cut_jpeg(source.data, limits)
        array = self._functions[0].on_file(source)
        source.decodes += 1
        size = stored_size(source.data)
        if len(self._steps) == 1:
            return ImageArray(array, {"ori_shape": size and list(size)})
        canvas = Canvas(self._as_image(0, array, source), "rgb", limits.max_pixels)
        canvas.source, canvas.placement = source, Placement(size)
        if size != canvas.size:
            canvas.placement.forget(size or canvas.size, canvas.size)
        return canvas

    def apply(self, place: int, canvas: Canvas) -> ImageArray | None:
        """Call a later step on the canvas. A last step gives a Picture."""
        assert canvas.source is not None
        array = self._functions[place].on_array(canvas.flatten(), canvas.source)
        if place < len(self._steps) - 1:
            canvas.replace(self._as_image(place, array, canvas.source))
            return None
        metadata = canvas.placement.metadata(canvas.size, canvas.channels)
        if canvas.size not in (array.shape[:2], array.shape[-2:]):
            kept = ("ori_shape", *Tile._fields)
            metadata = {key: value for key, value in metadata.items() if key in kept}
        return ImageArray(array, metadata, tuple(canvas.warnings))

    def _as_image(self, place: int, array: NDArray[Any], source: SourceImage) -> NDArray[Any]:
        """The result as (height, width, channels), if the steps after it can work on that."""
        function = self._functions[place].step.function
        returned = f"{source.name}: {function} returned {array.dtype} of shape {array.shape}"
        image = array[..., None] if array.ndim == 2 else array
        if image.ndim != 3 or image.shape[0] <= MAX_COLOR_CHANNELS < image.shape[2]:
            raise UserError(
                f"{returned}, and the steps after it need (height, width, channels). "
                "Return that, or make this the last step."
            )
        outline = outline_of(image.shape[2], image.dtype.name, self._steps[: place + 1])
        try:
            plan_again(self._steps[place + 1 :], outline)
        except ValueError as reason:
            raise UserError(f"{returned}, which {reason}") from None
        return image


def _refuse_cut_jpeg(data: bytes, limits: Limits) -> None:
    """`cv2.imread` would fill in the missing rows. A whole file costs no second decode."""
    from tensorbake.imaging.decoding import DecodeRequest, decode, markers

    if data.startswith(markers.SIGNATURE) and not markers.has_end(data):
        decode(data, DecodeRequest("pillow", "rgb", False, limits, []))
