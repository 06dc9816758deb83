"""A processor's rescaling and normalising as steps.

Each channel has only 256 values, so the processor's results for all of them are computed here.
Steps are accepted only if they give exactly the same results.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.importers.configs import NoExactRecipe
from tensorbake.importers.huggingface.settings import ProcessorSettings
from tensorbake.steps.normalize import Normalize
from tensorbake.steps.rescale import Rescale

LEVELS = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)


def normalize(settings: ProcessorSettings, backend: str, is_bgr: bool) -> list[dict[str, Any]]:
    if not (settings.do_rescale or settings.do_normalize or settings.include_top):
        return []
    for key, value in ("image_mean", settings.image_mean), ("image_std", settings.image_std):
        if np.size(value) not in (1, 3) or (key == "image_std" and not np.all(value)):
            raise UserError(f"`{key}` needs a value for each of 3 channels, and no std may be 0")
    with np.errstate(all="ignore"):
        wanted = _results(settings, backend).tobytes()
        for steps in _choices(settings):
            if _computed(steps).astype("f4").tobytes() == wanted:
                return [_reversed(step) for step in steps] if is_bgr else steps
    raise NoExactRecipe("no `normalize` rounds as its rescaling and normalising do")


def _computed(steps: list[dict[str, Any]]) -> NDArray[Any]:
    values: NDArray[Any] = LEVELS
    for step in steps:
        [(name, keys)] = step.items()
        values = (Normalize if name == "normalize" else Rescale)(**keys).compute(values)
    return values


def _reversed(step: dict[str, Any]) -> dict[str, Any]:
    [(name, keys)] = step.items()
    return {name: {key: own[::-1] if isinstance(own, list) else own for key, own in keys.items()}}


def _choices(settings: ProcessorSettings) -> Iterator[list[dict[str, Any]]]:
    """The steps to try: first a single `normalize`, then a step for each processor stage."""
    for keys in _candidates(settings):
        if keys["like"] != "torchvision" or np.max(keys["mean"]) <= 2:
            yield [{"normalize": keys}]
    mean, std = (np.array(part).tolist() for part in (settings.image_mean, settings.image_std))
    if settings.include_top:
        for steps in _choices(replace(settings, include_top=False)):
            yield [*steps, {"rescale": {"divide": std, "precision": "float32"}}]
    elif settings.do_rescale:
        keys = {"like": "numpy", "precision": "float32", "mean": mean, "std": std}
        for precision in "float32", "float64":
            rescale = {"multiply": settings.rescale_factor, "precision": precision}
            yield [{"rescale": rescale}, *[{"normalize": keys}] * bool(settings.do_normalize)]


def _results(settings: ProcessorSettings, backend: str) -> NDArray[np.float32]:
    mean, std = np.array(settings.image_mean, "f4"), np.array(settings.image_std, "f4")
    values = LEVELS.astype(np.float32)
    if settings.do_rescale and backend == "pil":
        values = (LEVELS * np.float64(settings.rescale_factor)).astype(np.float32)
    elif settings.do_rescale and settings.do_normalize and not settings.rescale_offset:
        # The torchvision backend folds the rescaling into the mean and std.
        mean, std = (part * np.float32(1 / settings.rescale_factor) for part in (mean, std))
    elif settings.do_rescale:
        values *= np.float32(settings.rescale_factor)
    if settings.do_rescale and settings.rescale_offset:
        values -= np.float32(1)
    if settings.do_normalize:
        values = (values - mean) / std
    return values / np.array(settings.image_std, "f4") if settings.include_top else values


def _candidates(settings: ProcessorSettings) -> Iterator[dict[str, Any]]:
    mean = np.array(settings.image_mean if settings.do_normalize else 0.0)
    std = np.array(settings.image_std if settings.do_normalize else 1.0)
    if settings.do_rescale and settings.rescale_offset:
        mean = mean + 1
    if settings.include_top:
        std = std * np.array(settings.image_std)
    unit = 1 / settings.rescale_factor if settings.do_rescale else 1.0
    if unit == 255:
        yield {"like": "torchvision", "mean": mean.tolist(), "std": std.tolist()}
    folded = [_shortest(part.astype("f4") * np.float32(unit)) for part in (mean, std)]
    yield {"like": "numpy", "precision": "float32", "mean": folded[0], "std": folded[1]}
    scaled = {"mean": (mean * unit).tolist(), "std": (std * unit).tolist()}
    yield {"like": "caffe", **scaled}
    yield {"like": "numpy", "precision": "float64", **scaled}


def _shortest(values: NDArray[np.float32]) -> Any:
    """The values as floats with no more digits than float32 needs."""
    return [float(str(value)) for value in values] if np.ndim(values) else float(str(values))
