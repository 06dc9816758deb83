"""Resize an image and keep a window of the result."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import BadSample
from tensorbake.imaging import Region, Size, check_pixels, like_torch, memory, native, whole_numbers
from tensorbake.imaging.native import calls
from tensorbake.support import versions

STRIP_PIXELS = 1 << 22
LARGE_BYTES = 1 << 27
LONGEST_SIDE = (1 << 31) - 1
OPENCV_VECTOR = 64
OPENCV_FILTERS = {"nearest": 0, "linear": 1, "cubic": 2, "area": 3, "lanczos": 4}
# How far a filter reaches, in pixels of the source or of the result, whichever are larger.
REACH = {"nearest": 0.5, "box": 0.5, "area": 0.5, "bicubic": 2, "cubic": 2, "lanczos": 4}


class Resampling(NamedTuple):
    """Resize to `size`, then keep `window` pixels from (`top`, `left`).

    `filter` may end in the order of the passes: "pillow-bicubic@pillow-13".
    """

    filter: str
    size: Size
    top: int
    left: int
    window: Size
    factor: float | None = None  # If set, OpenCV samples at this ratio, not at the sizes' ratio.


def resampler(
    shape: tuple[int, ...], dtype: np.dtype[Any], job: Resampling, max_pixels: int | None = None
) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """The function that does the job for pixels of this shape and type. Raises BadSample."""
    name, _, passes = job.filter.partition("@")
    library, _, kernel = name.partition("-")
    height, width = job.size if library == "opencv" else job.window
    if max(job.size) > LONGEST_SIDE:
        raise BadSample(f"too thin to resize: a side would have {max(job.size):,} pixels")
    check_pixels((height, width), max_pixels, "resized")
    window = job.size, job.top, job.left, job.window
    if kernel == "nearest" and dtype != np.uint8 and dtype.kind != "f":
        return lambda pixels: _nearest(pixels, library, job)
    if name == "opencv-area" and not job.factor and _shrinks_natively(shape, dtype, job.size):
        return lambda pixels: calls.shrink_area(pixels, *window)
    if library == "opencv":
        return lambda pixels: _with_opencv(pixels, kernel, job)
    if library == "torch":
        return lambda pixels: like_torch.resample(pixels, kernel, *window)
    height_first = passes == "pillow-13" and pillow_13_takes_height_first(shape, job.size)
    if native.available():
        return lambda pixels: calls.resample(pixels, kernel, *window, height_first)
    if not height_first:
        return lambda pixels: _with_pillow(pixels, kernel, job)
    # Both passes use the same arithmetic, so resizing the transposed image gives height first.
    turned = Resampling(name, job.size[::-1], job.left, job.top, job.window[::-1])
    return lambda pixels: _with_pillow(pixels.transpose(1, 0, 2), kernel, turned).transpose(1, 0, 2)


def source_region(source: Size, job: Resampling) -> Region:
    """The part of the source outside which no pixel affects the window."""
    if job.factor:
        return 0, 0, *source
    reach = REACH.get(job.filter.partition("@")[0].partition("-")[2], 1)
    top, height = _span(source[0], job.size[0], job.top, job.window[0], reach)
    left, width = _span(source[1], job.size[1], job.left, job.window[1], reach)
    return top, left, height, width


def _span(old: int, new: int, start: int, count: int, reach: float) -> tuple[int, int]:
    scale = old / new
    # One pixel more covers every way in which filters round their positions.
    margin = reach * max(scale, 1) + 1
    first = max(0, int((start + 0.5) * scale - margin))
    return first, min(old, int((start + count - 0.5) * scale + margin) + 1) - first


def pillow_13_takes_height_first(source: tuple[int, ...], size: Size) -> bool:
    """Whether Pillow 13 resizes the height first. Each pass rounds to 8 bits, so order matters."""
    rows = source[0] - size[0]
    return (rows > 0) & (rows > 2 * (source[1] - size[1]))


def _nearest(pixels: NDArray[Any], library: str, job: Resampling) -> NDArray[Any]:
    for axis, start in enumerate((job.top, job.left)):
        old, new = pixels.shape[axis], job.size[axis]
        places = whole_numbers.nearest_places(library, pixels.dtype, old, new, job.factor)
        pixels = pixels.take(places[start : start + job.window[axis]], axis)
    return pixels


def _shrinks_natively(shape: tuple[int, ...], dtype: np.dtype[Any], size: Size) -> bool:
    """Whether the C library is known to give the bytes of the installed OpenCV's INTER_AREA."""
    height, width, channels = shape
    # OpenCV has other arithmetic for enlarging, and for two whole ratios.
    general = size[0] <= height and size[1] <= width and bool(height % size[0] or width % size[1])
    # On other processors, OpenCV may use fused multiply-add, which rounds differently.
    compared = os.uname().machine == "x86_64" and not versions.if_untested("opencv")
    is_held = dtype == np.uint8 and channels <= calls.MAX_AREA_CHANNELS
    return general and compared and is_held and native.available()


def _with_pillow(pixels: NDArray[Any], kernel: str, job: Resampling) -> NDArray[Any]:
    """Resize the width first, with one call for each axis, so that Pillow cannot pick the order.

    Each pass works in strips, so a thin image is never held at its full enlarged size.
    """
    from PIL import Image

    def resized(strip: NDArray[Any], height: int, width: int, box: tuple[int, ...]) -> NDArray[Any]:
        image = Image.fromarray(strip[..., 0] if strip.shape[2] == 1 else strip)
        image = image.resize((width, height), Image.Resampling[kernel.upper()])
        return np.atleast_3d(np.asarray(image.crop((box[0], box[1], box[2], box[3]))))

    (height, width), bottom, right = job.size, job.top + job.window[0], job.left + job.window[1]
    step = max(1, STRIP_PIXELS // max(width, pixels.shape[1]))
    strips = [pixels[start : start + step] for start in range(0, len(pixels), step)]
    narrow = np.concatenate(
        [resized(strip, len(strip), width, (job.left, 0, right, len(strip))) for strip in strips]
    )
    step = max(1, STRIP_PIXELS // max(height, len(pixels)))
    strips = [narrow[:, start : start + step] for start in range(0, job.window[1], step)]
    return np.hstack(
        [resized(s, height, s.shape[1], (0, job.top, s.shape[1], bottom)) for s in strips]
    )


def _with_opencv(pixels: NDArray[Any], kernel: str, job: Resampling) -> NDArray[Any]:
    cv2 = memory.opencv()
    (height, width), bottom, right = job.size, job.top + job.window[0], job.left + job.window[1]

    def resized(source: NDArray[Any]) -> NDArray[Any]:
        try:
            whole = cv2.resize(
                np.ascontiguousarray(source),
                None if job.factor else (width, height),
                fx=job.factor or 0,
                fy=job.factor or 0,
                interpolation=OPENCV_FILTERS[kernel],
            )
        except cv2.error as error:
            memory.raise_if_exhausted(error)
            raise BadSample(
                f"OpenCV cannot resize it to {height} by {width}: {error.err}"
            ) from None
        kept = np.atleast_3d(whole)[job.top : bottom, job.left : right]
        return kept if job.window == job.size else kept.copy()

    # OpenCV cannot compute just a window, but a channel at a time takes a third of the memory.
    if height * width * pixels.shape[2] > LARGE_BYTES and _channels_agree(pixels, kernel, job):
        return np.dstack([resized(pixels[..., channel]) for channel in range(pixels.shape[2])])
    return resized(pixels)


def _channels_agree(pixels: NDArray[Any], kernel: str, job: Resampling) -> bool:
    """Whether OpenCV gives the window the same bytes channel by channel as all at once."""
    height, width = job.size
    enlarges = height > pixels.shape[0] and width > pixels.shape[1]
    # At the end of a row, vector code hands over to scalar code that rounds differently.
    avoids_end = width % OPENCV_VECTOR == 0 or job.left + job.window[1] <= width - OPENCV_VECTOR
    # From four pixels a side, x86 builds pass cubic resizes to Intel's IPP, which uses floats.
    uses_ipp = kernel == "cubic" and min(pixels.shape[:2]) >= 4
    return pixels.dtype == np.uint8 and enlarges and avoids_end and not uses_ipp
