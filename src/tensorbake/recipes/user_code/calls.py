"""Fit the functions of a recipe's `python` steps in between its other steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tensorbake.errors import UserError
from tensorbake.imaging import ImageArray, Size, SourceImage, Tile
from tensorbake.imaging.decoding import DecodeRequest, decode, markers
from tensorbake.imaging.headers import stored_size
from tensorbake.imaging.placement import Placement
from tensorbake.recipes.checking import outline_of, plan_again
from tensorbake.recipes.user_code.function import UserFunction
from tensorbake.steps import Step
from tensorbake.steps.python import Python

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.support.limits import Limits

MAX_COLOR_CHANNELS = 4


class UserSteps:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._functions = {
            position: UserFunction(step)
            for position, step in enumerate(steps)
            if isinstance(step, Python)
        }
        self._accepted: set[object] = set()

    def identity(self) -> object:
        return [function.code.identity for function in self._functions.values()]

    def files(self) -> dict[str, str]:
        return {k: v for one in self._functions.values() for k, v in one.code.files.items()}

    def load(self) -> None:
        for one in self._functions.values():
            _ = one.function

    def open(self, source: SourceImage, limits: Limits) -> Callable[[], ImageArray]:
        """Look at the header, and return what calls a first step, which reads the file itself."""
        _refuse_cut_jpeg(source.data, limits)
        return partial(self._call_first, source, stored_size(source.data))

    def _call_first(self, source: SourceImage, size: Size | None) -> ImageArray:
        array = self._functions[0].on_file(source)
        source.decodes += 1
        if len(self._steps) == 1:
            return ImageArray(array, {"ori_shape": size and list(size)})
        return _placed(self._as_image(0, array, source), Placement(size), size)

    def apply(self, position: int, image: ImageArray, source: SourceImage) -> ImageArray:
        """Call a later step."""
        array = self._functions[position].on_array(image.array, source)
        size, metadata = (image.array.shape[0], image.array.shape[1]), image.metadata
        if position < len(self._steps) - 1:
            array = self._as_image(position, array, source)
            metadata = _placed(array, Placement.from_metadata(metadata), size).metadata
        elif size not in (array.shape[:2], array.shape[-2:]):
            kept = ("ori_shape", *Tile._fields)
            metadata = {key: value for key, value in metadata.items() if key in kept}
        return ImageArray(array, metadata, image.warnings)

    def _as_image(self, position: int, array: NDArray[Any], source: SourceImage) -> NDArray[Any]:
        """The result as (height, width, channels), if the steps after it can work on that."""

        def returned() -> str:
            function = self._functions[position].step.function
            return f"{source.name}: {function} returned {array.dtype} of shape {array.shape}"

        image = array[..., None] if array.ndim == 2 else array
        if image.ndim != 3 or image.shape[0] <= MAX_COLOR_CHANNELS < image.shape[2]:
            raise UserError(
                f"{returned()}, and the steps after it need (height, width, channels). "
                "Return that, or make this the last step."
            )
        if (kind := (position, image.shape[2], image.dtype)) not in self._accepted:
            outline = outline_of(image.shape[2], image.dtype.name, self._steps[: position + 1])
            try:
                plan_again(self._steps[position + 1 :], outline)
            except ValueError as reason:
                raise UserError(f"{returned()}, which {reason}") from None
            self._accepted.add(kind)
        return image


def _placed(array: NDArray[Any], placement: Placement, before: Size | None) -> ImageArray:
    """A function that changes the size loses the placement."""
    size = array.shape[0], array.shape[1]
    if size != before:
        placement.forget(before or size, size)
    return ImageArray(array, placement.metadata(size, array.shape[2]))


def _refuse_cut_jpeg(data: bytes, limits: Limits) -> None:
    """`cv2.imread` would fill in the missing rows. A whole file costs no second decode."""
    if data.startswith(markers.SIGNATURE) and not markers.has_end(data):
        decode(data, DecodeRequest("pillow", "rgb", False, limits, []))
