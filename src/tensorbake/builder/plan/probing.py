"""The sizes of a few of a target's images, from their headers."""

import contextlib
import math
import os

from tensorbake.builder.plan.resolve import Resolved
from tensorbake.containers import SampleReader
from tensorbake.containers.parquet import rows_of
from tensorbake.containers.planes import shape_of
from tensorbake.errors import UserError
from tensorbake.imaging import Size
from tensorbake.imaging.headers import stored_size
from tensorbake.samples import Sample, spread
from tensorbake.storage import is_url
from tensorbake.support.limits import Limits

PROBED_IMAGES = 24


def probed_sizes(resolved: Resolved, limits: Limits, guess: bool = False) -> list[Size]:
    """The sizes of a few images, or none for demo data, which may not exist yet.

    An image that is still packed or remote is left out, or with `guess` its size is estimated.
    """
    sizes: list[Size | None] = []
    with SampleReader(limits) as reader:
        for samples in () if resolved.is_demo else resolved.splits.values():
            for sample in spread(samples, PROBED_IMAGES):
                if sample.reader == "planes":
                    sizes.append(shape_of(sample)[1:])
                    continue
                if guessed := _guessed_size(sample):
                    sizes.append(guessed if guess else None)
                    continue
                with contextlib.suppress(UserError):  # The jobs will report it.
                    sizes.append(stored_size(reader.read(sample)))
    return [size for size in sizes if size and size[0] * size[1] <= limits.max_pixels]


def _guessed_size(sample: Sample) -> Size | None:
    """Guess one pixel per byte for a packed or remote image. None if the image can be read."""
    if os.path.exists(sample.unpacking.copy) if sample.unpacking else not is_url(sample.path):
        return None
    size = sample.size
    if sample.unpacking and sample.reader == "parquet":
        size = sample.unpacking.size // len(rows_of(sample.unpacking))
    side = math.isqrt(size) + 1
    return side, side
