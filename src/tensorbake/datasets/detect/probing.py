"""Look into a few pictures, where their names do not tell what they are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from tensorbake.containers import SampleReader
from tensorbake.containers.files import Files
from tensorbake.errors import BadSample
from tensorbake.imaging import is_in_proportion
from tensorbake.imaging.decoding import DecodeRequest, decode
from tensorbake.samples import Sample
from tensorbake.support.limits import Limits

if TYPE_CHECKING:
    from numpy.typing import NDArray

# `alike` means that only the sizes fit, and `related` that the content seems to match too. With
# `mask`, the second picture of each pair is the mask, and with `of a mask`, the first.
Likeness = Literal["unlike", "alike", "related", "mask", "of a mask"]
_MAX_MASK_LEVELS = 64
_SIDE = 16  # the side of the thumbnails by which two pictures are compared


def decoded(
    samples: Iterable[Sample], color: str, limits: Limits
) -> list[NDArray[Any] | BadSample]:
    found: list[NDArray[Any] | BadSample] = []
    with SampleReader(limits) as reader:
        for sample in samples:
            try:
                request = DecodeRequest("pillow", color, True, limits, [])
                found.append(decode(reader.read(sample), request))
            except BadSample as cause:
                found.append(cause)
    return found


def has_few_levels(pixels: NDArray[Any]) -> bool:
    import numpy as np

    step = max(1, max(pixels.shape) // 256)
    return len(np.unique(pixels[::step, ::step])) <= _MAX_MASK_LEVELS


def compare(pairs: Sequence[tuple[str, str]], files: Files, limits: Limits) -> Likeness:
    """Whether the two pictures of each pair show the same scene, or one is the other's mask."""
    import numpy as np

    shapes, grids, plain = [], [], []
    for pair in pairs:
        found = decoded(map(files.file, pair), "gray", limits)
        if len(both := [one[..., 0] for one in found if not isinstance(one, BadSample)]) < 2:
            continue
        shapes.append([one.shape for one in both])
        grids.append(list(map(_grid, both)))
        plain.append(list(map(has_few_levels, both)))
    if not shapes or not all(is_in_proportion(*pair) for pair in shapes):
        return "unlike"
    first_plain, second_plain = np.mean(plain, axis=0)
    if abs(second_plain - first_plain) > 0.5:
        return "mask" if second_plain > first_plain else "of a mask"
    is_telling = any(a != b for a, b in shapes) or len({a for a, _ in shapes}) > 2
    firsts, seconds = np.transpose(grids, (1, 0, 2))
    correlations = firsts @ seconds.T
    matched, overall = correlations.diagonal().mean(), correlations.mean()
    return "related" if is_telling or (matched > 0.7 and matched > overall + 0.2) else "alike"


def _grid(pixels: NDArray[Any]) -> NDArray[Any]:
    """A thumbnail as a vector with a mean of 0 and a norm of 1."""
    import numpy as np
    from PIL import Image

    values = np.asarray(Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BOX))
    centred: NDArray[Any] = values.ravel() - values.mean()
    centred /= np.linalg.norm(centred) or 1
    return centred
