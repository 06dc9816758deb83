"""Fit the user's functions in between a recipe's other steps."""

from __future__ import annotations

import contextlib
import copy
import math
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.imaging import ImageArray, Size, SourceImage, Tile, size_of
from tensorbake.imaging.decoding import DecodeRequest, decode, markers
from tensorbake.imaging.headers import stored_size
from tensorbake.imaging.memory import raise_if_exhausted
from tensorbake.imaging.placement import Placement
from tensorbake.recipes.checking import outline_of, plan_again
from tensorbake.steps import Step
from tensorbake.steps._sizes import LONGEST_SIDE, Exact
from tensorbake.steps.python import Python
from tensorbake.support.stamps import agree, stamp
from tensorbake.user_code.function import UserFunction, WrongResult, describe_value

if TYPE_CHECKING:
    from tensorbake.support.limits import Limits

MAX_COLOR_CHANNELS = 4
Pair = tuple[float, float]  # y, x


class _Result(NamedTuple):
    array: NDArray[Any]
    move: tuple[Pair, Pair] | None  # the scale and the offset that the function reported

    def value(self) -> object:
        return self.array.shape, self.array.tobytes(), self.move


class UserSteps:
    def __init__(self, steps: Sequence[Step], functions: Mapping[int, UserFunction]) -> None:
        """`functions` maps a step's position to its function."""
        self._steps, self._functions = steps, functions
        self._accepted: set[object] = set()

    def open(self, source: SourceImage, limits: Limits) -> Callable[[], ImageArray]:
        """Check the source's header, and return a callable that runs a first `python` step."""
        _refuse_cut_jpeg(source.data, limits)
        return partial(self._call_first, source, stored_size(source.data))

    def apply(self, position: int, image: ImageArray, source: SourceImage) -> ImageArray:
        """Call a later `python` step."""
        result = self._call(position, partial(image.array.copy, order="C"), source)
        size, metadata = (image.array.shape[0], image.array.shape[1]), image.metadata
        is_unmoved = size in (result.array.shape[:2], result.array.shape[-2:])
        if result.move or position < len(self._steps) - 1:
            placed = self._placed(position, result, Placement.from_metadata(metadata), size, source)
            return placed._replace(warnings=image.warnings)
        if not is_unmoved or self._step(position).geometry:
            kept = ("ori_shape", *Tile._fields)
            metadata = {key: value for key, value in metadata.items() if key in kept}
        return ImageArray(result.array, metadata, image.warnings)

    def sized(self, step: Step, size: Size) -> Step:
        """Call a `resize` step's `size` function, and return an equal step with `exact`."""
        function = next(one for at, one in self._functions.items() if self._steps[at] is step)
        subject = f"an image of {size[0]} by {size[1]} pixels"
        attempt = partial(function.run, lambda f: _as_size(f(*size)), subject)
        return msgspec.structs.replace(step, size=None, exact=function.repeatably(attempt, subject))

    def _step(self, position: int) -> Python:
        step = self._steps[position]
        assert isinstance(step, Python)
        return step

    def _call_first(self, source: SourceImage, size: Size | None) -> ImageArray:
        if self._step(0).takes == "bytes":
            result = self._call(0, lambda: source.data, source)
        else:
            with _real_file(source) as (path, given):
                result = self._call(0, lambda: path, source, given)
        source.decodes += 1
        if len(self._steps) == 1 and not (result.move and size):
            return ImageArray(result.array, {"ori_shape": size and list(size)})
        return self._placed(0, result, Placement(size), size, source)

    def _call(
        self, position: int, argument: Callable[[], object], source: SourceImage, given: str = ""
    ) -> _Result:
        function, with_sample = self._functions[position], self._step(position).with_sample

        def attempt() -> _Result:
            keywords = {"sample": copy.deepcopy(source.record)} if with_sample else {}
            return function.run(lambda f: _as_result(f(argument(), **keywords)), source.name, given)

        return function.repeatably(attempt, source.name, _Result.value)

    def _placed(
        self,
        position: int,
        result: _Result,
        placement: Placement,
        before: Size | None,
        source: SourceImage,
    ) -> ImageArray:
        """The result as an image with its placement.

        A function that changes the size makes the placement unknown, unless it reports its
        geometry.
        """
        array = result.array
        if position < len(self._steps) - 1:
            array = self._as_image(position, array, source)
            size = array.shape[0], array.shape[1]
        else:
            size = size_of(array.shape, None)
        is_unknown = not before or self._step(position).geometry
        if result.move and before and not is_unknown:
            placement.move(before, size, *result.move)
        elif size != before or is_unknown:
            placement.forget(before or size, size)
        return ImageArray(array, placement.metadata(size, array.size // math.prod(size)))

    def _as_image(self, position: int, array: NDArray[Any], source: SourceImage) -> NDArray[Any]:
        """The result as (height, width, channels), if the steps after it can work on that."""

        def returned() -> str:
            function = self._step(position).function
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


def _as_result(returned: object) -> _Result:
    move = None
    if isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], Mapping):
        returned, move = returned[0], _as_move(returned[1])
    try:
        array = np.asarray(returned)
        problem = "" if array.dtype.kind in "buif" and array.size else "."
    except (TypeError, ValueError, RuntimeError) as error:
        raise_if_exhausted(error)
        problem = f": {error}"
    if problem:
        raise WrongResult(
            "return an array of numbers, with at least one value, and returned "
            f"{describe_value(returned)}{problem}"
        )
    # A copy, as the function may reuse its buffer.
    return _Result(np.array(array, array.dtype.newbyteorder("<"), order="C"), move)


def _as_move(report: Mapping[str, Any]) -> tuple[Pair, Pair]:
    def pair(value: Any) -> Pair:
        y, x = (value["y"], value["x"]) if isinstance(value, Mapping) else (value, value)
        return float(y), float(x)

    with contextlib.suppress(TypeError, ValueError, KeyError):
        scale, offset = pair(report.get("scale", 1)), pair(report.get("offset", 0))
        are_numbers = all(scale) and all(map(math.isfinite, scale + offset))
        if are_numbers and report.keys() <= {"scale", "offset"}:
            return scale, offset
    raise WrongResult(
        'report its geometry as {"scale": …, "offset": …}, each a number or {"x": …, "y": …}, '
        f"and reported {report!r:.200}"
    )


def _as_size(returned: Any) -> Exact:
    with contextlib.suppress(TypeError, ValueError):
        height, width = map(operator.index, returned)
        if min(height, width) >= 1 and max(height, width) <= LONGEST_SIDE:
            return Exact(height, width)
    raise WrongResult(
        f"return (height, width) as two whole numbers from 1 to {LONGEST_SIDE:,}, and returned "
        f"{describe_value(returned)}"
    )


@contextlib.contextmanager
def _real_file(source: SourceImage) -> Iterator[tuple[str, str]]:
    """Yield a real path for the source, and what the function is given to read.

    That is the file itself, or else the temporary folder into which the source's bytes are written.
    """
    if source.path is not None:
        try:
            yield (os.path.abspath(source.path),) * 2
        finally:
            # The result is cached under the digest of the bytes read earlier, so the file must not
            # have changed since.
            if source.stamp is not None and not agree(stamp(os.stat(source.path)), source.stamp):
                raise UserError(
                    f"{source.path} changed during the run. Run the same command again."
                )
        return
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, source.name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(source.data)
        yield path, f"{folder}/"


def _refuse_cut_jpeg(data: bytes, limits: Limits) -> None:
    """Refuse a truncated JPEG, whose missing rows `cv2.imread` would fill in.

    Only a file without an end marker is decoded for this check.
    """
    if data.startswith(markers.SIGNATURE) and not markers.has_end(data):
        decode(data, DecodeRequest("pillow", "rgb", False, limits, []))
