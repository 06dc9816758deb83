"""Run a checked list of steps. Planning uses it too, so it imports no imaging library."""

from __future__ import annotations

import functools
import importlib
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tensorbake.errors import BadSample, UserError
from tensorbake.imaging import Box, ImageArray, Size, SourceImage, Tile, check_pixels
from tensorbake.recipes.checking import (
    PROBE_SIZES,
    check_steps,
    outline_of,
    parse_step,
    plan_again,
    resolve_step,
    step_name,
    with_postponed,
)
from tensorbake.recipes.pipeline import ENCODINGS, Finished, Pipeline, TensorSpec, item_bytes
from tensorbake.steps import Outline, Stage, Step
from tensorbake.steps.decode import Decode
from tensorbake.steps.python import Python
from tensorbake.steps.remap import Remap
from tensorbake.steps.tiles import Tiles
from tensorbake.support.digests import fingerprint

if TYPE_CHECKING:
    from tensorbake.recipes.compiled import Finishing, Preparation
    from tensorbake.support.limits import Limits
    from tensorbake.user_code.function import UserFunction

__all__ = ["Recipe", "compile_recipe", "parse_step", "resolve_step"]

TYPICAL_COMPRESSION = {"jpeg": 6, "png": 2}
MAX_NUMBERS_NAMED = 16


class Recipe(Pipeline):
    def __init__(self, steps: Sequence[Step], outline: Outline) -> None:
        self.steps = [resolve_step(step) for step in steps]
        steps = with_postponed(steps)
        split = _start_of_finishing(steps)
        self._steps, self._preparing, self._finishing = steps, steps[:split], steps[split:]
        self._channels = outline.channels
        calls = [step for step in steps if isinstance(step, Python)]
        self._functions = {at: _function_of(step) for at, step in enumerate(steps) if step.call}
        self.functions = list(self._functions.values())
        has_indices = outline_of(1, "uint8", self._preparing).indices
        # After an offset, even a small number may be one that the tensor's type cannot hold.
        self._shifts_values = any(isinstance(s, Remap) and s.offset for s in self._finishing)
        self._checks_values = self._shifts_values or bool(
            self._finishing and (calls or has_indices)
        )
        self.decoding = steps[0] if isinstance(steps[0], Decode) else None
        self.dtype = outline.dtype
        self.layout = outline.layout if outline.dtype else None
        self.normalization = outline.normalization
        self.makes_tiles = any(isinstance(step, Tiles) for step in steps)
        self.needs_box = any(step.needs_box for step in steps)
        self.needs_record = any(step.with_sample for step in calls)
        self.hides_geometry = any(step.geometry for step in calls)
        self._uses_name = any(step.takes == "path" for step in calls)
        for file in filter(None, (step.env for step in calls)):
            self.environment = os.path.abspath(os.path.expanduser(file))

    @property
    def spec(self) -> dict[str, Any]:
        return {"engine": "recipe", "steps": self.steps}

    @property
    def running_steps(self) -> Sequence[Step]:
        """The steps in the order in which they run, including postponed ones."""
        return self._steps

    def prepare_key(self) -> str:
        key = _key(self._preparing)
        if not self.functions:
            return key
        # A function's result is cached as it is if it is the last step, and otherwise as an image,
        # so the key must tell the two apart.
        return fingerprint(key, [one.code.identity for one in self.functions], self.dtype is None)

    def preparation(self) -> str:
        return repr([*map(resolve_step, self._preparing), self.dtype is None])

    def finish_key(self) -> str:
        return fingerprint(self.prepare_key(), _key(self._finishing))

    def estimate_bytes(self, size: Size | None = None) -> tuple[int, int]:
        if self.functions or self.dtype is None:
            return 0, 0
        for probe in [size, *PROBE_SIZES] if size else PROBE_SIZES:
            with suppress(BadSample):
                before, after = (
                    sum(math.prod(own) for own, _ in _sizes(steps, probe)) * self._channels
                    for steps in (self._preparing, self._steps)
                )
                break
        if self.dtype in ENCODINGS:
            return (after // TYPICAL_COMPRESSION[self.dtype],) * 2
        return before, after * item_bytes(self.dtype)

    def foresee(self, size: Size) -> TensorSpec | None:
        if self.functions:
            return None
        return self._spec(_sizes(self._steps, size)[0][0], self._channels)

    def outputs(self, prepared: Sequence[TensorSpec], limits: Limits) -> list[TensorSpec]:
        if not self._finishing:
            return [one._replace(dtype=self.dtype or one.dtype) for one in prepared]
        found = []
        for (height, width, channels), values, earlier_tile in prepared:
            if self._checks_values:
                self._check_values(channels, values)
            for size, tile in _sizes(self._finishing, (height, width), limits.max_pixels):
                found.append(self._spec(size, channels, tile or earlier_tile))
        return found

    def geometry(self, size: Size, box: Box | None, tile: Tile | None) -> dict[str, Any]:
        """The manifest's fields for a source of `size`. The recipe must call no user function."""
        from tensorbake.imaging.canvas import Canvas

        decode, *steps = self._steps[:-1]
        assert isinstance(decode, Decode)
        canvas = Canvas((*size, decode.channels), color=decode.color, box=box)
        for step in steps:
            if not isinstance(step, Tiles):
                step.apply(canvas)
            elif tile:
                canvas.cut(tile)
        return canvas.placement.metadata(canvas.size, self._channels)

    def describe(self, image: ImageArray) -> TensorSpec:
        """The image's spec. Its `dtype` also lists values that some type cannot hold.

        `outputs` checks those values. A few are listed singly, as in `uint16 255 300`, and many as
        a span, as in `uint16 128..4000`.
        """
        found, pixels = super().describe(image), image.array
        if not (self._checks_values and pixels.dtype.kind != "f"):
            return found
        are_bytes = outline_of(pixels.shape[2], found.dtype, self._preparing).are_bytes
        if are_bytes and not self._shifts_values:
            return found
        from tensorbake.imaging.whole_numbers import distinct, unusual

        numbers = distinct(pixels) if self._shifts_values else unusual(pixels)
        many = len(numbers) > MAX_NUMBERS_NAMED
        words = [f"{numbers[0]}..{numbers[-1]}"] if many else map(str, numbers)
        return found._replace(dtype=" ".join([found.dtype, *words]))

    def start(self) -> None:
        _ = self._preparation
        if self.dtype in ENCODINGS or "opencv-" in repr(self.steps):
            importlib.import_module("cv2")

    def cache_name(self, source: SourceImage) -> str:
        extras = (
            self._preparation.salt(source),
            self._uses_name and source.name,
            self.needs_box and source.box,
        )
        if self.needs_record:
            return fingerprint(source.digest, extras, source.record)
        return fingerprint(source.digest, extras) if any(extras) else source.digest

    def prepare(self, data: bytes, limits: Limits) -> ImageArray:
        if self.makes_tiles:
            raise UserError("this recipe cuts `tiles`, so it gives several arrays for one image")
        [image] = self.prepare_source(SourceImage(data), limits)
        return image

    def prepare_source(self, source: SourceImage, limits: Limits) -> Iterable[ImageArray]:
        return self._preparation.run(source, limits)

    def upgrade(self, image: ImageArray, source: SourceImage) -> ImageArray | None:
        if any("stray bytes" in warning for warning in image.warnings):
            return None  # In version 1 of the cache, stray bytes could hide later damage.
        if (orientation := self._preparation.orientation(source)) != 1:
            return image._replace(metadata=image.metadata | {"orientation": orientation})
        return image

    def finish_batch(self, images: Sequence[ImageArray]) -> Finished:
        return self._finisher.batch(images) if self._finishing else super().finish_batch(images)

    def finish_tiles(self, prepared: Sequence[ImageArray]) -> Callable[[int], Finished]:
        return self._finisher.tiles(prepared) if self._finishing else super().finish_tiles(prepared)

    @functools.cached_property
    def _preparation(self) -> Preparation:
        from tensorbake.recipes.compiled import Preparation

        if not self.functions:
            return Preparation(self._preparing, None)
        from tensorbake.recipes.user_steps import UserSteps

        return Preparation(self._preparing, UserSteps(self._steps, self._functions))

    @functools.cached_property
    def _finisher(self) -> Finishing:
        from tensorbake.recipes.compiled import Finishing

        return Finishing(self._finishing)

    def _spec(self, size: Size, channels: int, tile: Tile | None = None) -> TensorSpec:
        assert self.dtype and self.layout
        sides = {"h": size[0], "w": size[1], "c": channels}
        return TensorSpec(tuple(sides[axis] for axis in self.layout), self.dtype, tile)

    def _check_values(self, channels: int, values: str) -> None:
        dtype, *words = values.split()
        outline = outline_of(channels, dtype, self._preparing)
        for word in words:
            low, _, high = word.partition("..")
            if high:
                outline.span = range(int(low), int(high) + 1)
            else:
                outline.numbers.add(int(low))
        try:
            plan_again(self._finishing, outline)
        except ValueError as reason:
            raise BadSample(str(reason)) from None


def compile_recipe(steps: Sequence[Mapping[str, Any]], where: str = "recipe") -> Recipe:
    """Check each step and their order. `where` is the recipe's place in the config."""
    return Recipe(*check_steps(steps, where))


def from_spec(spec: Mapping[str, Any]) -> Recipe:
    return compile_recipe(spec["steps"])


def _sizes(
    steps: Sequence[Step], size: Size, max_pixels: int | None = None
) -> list[tuple[Size, Tile | None]]:
    """The size after `steps`, once or for each tile. Raises BadSample."""
    tiles: Sequence[Tile | None] = [None]
    for step in steps:
        if isinstance(step, Tiles):
            tiles = step.places(size)
        size = step.size_after(size)
        if max_pixels:
            check_pixels(size, max_pixels, f"`{step_name(step)}` is done")
    return [(size, tile) for tile in tiles]


def _start_of_finishing(steps: Sequence[Step]) -> int:
    stages = [step.stage for step in steps]
    least = max((place + 1 for place, stage in enumerate(stages) if stage is Stage.USER), default=1)
    split = stages.index(Stage.FINISH, least) if Stage.FINISH in stages[least:] else len(stages)
    while stages[split - 1] is Stage.EITHER:
        split -= 1
    return split


def _key(steps: Sequence[Step]) -> str:
    return fingerprint([(_keyed(step), step.version, step.libraries()) for step in steps])


def _keyed(step: Step) -> dict[str, Any]:
    """A step's keys for the cache key, in which a user's files count by content, not by path."""
    if isinstance(step, Python):
        options = filter(None, [step.with_sample, step.geometry])
        return {"python": [*step.call.key, step.takes, *options]}
    keys = resolve_step(step)
    if step.call:
        keys["resize"]["size"] = step.call.key
    return keys


def _function_of(step: Step) -> UserFunction:
    from tensorbake.user_code.function import UserFunction

    assert step.call
    if isinstance(step, Python):
        return UserFunction(step.call, ["an image"], ["sample"] if step.with_sample else [])
    return UserFunction(step.call, ["a height", "a width"])
