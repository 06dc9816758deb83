"""Compile a list of steps into a pipeline, without importing any imaging library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from tensorbake.errors import BadSample, UserError
from tensorbake.imaging import Picture
from tensorbake.steps import Half, Outline, Size, Step
from tensorbake.steps.decode import Decode
from tensorbake.support.digests import fingerprint
from tensorbake.support.plugins import load_plugin
from tensorbake.support.validation import validate

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas
    from tensorbake.support.limits import Limits

# A recipe that fails on every one of these is refused. The first is a typical photograph.
PROBE_SIZES = [(375, 500), (500, 375), (1, 1), (30_000, 30_000), (32, 8_000), (8_000, 32)]
ITEM_BYTES = {"float32": 4, "float16": 2, "uint8": 1, "int8": 1}
TYPICAL_JPEG_RATIO = 6
TOO_LARGE = "too large for this machine's memory"


class Recipe:
    """A checked list of steps. It implements `tensorbake.recipes.pipeline.Pipeline`."""

    environment = "core"

    def __init__(self, steps: Sequence[Step], outline: Outline) -> None:
        decode, *rest = steps
        assert isinstance(decode, Decode) and outline.dtype is not None
        split = _first_of_cheap_half(rest)
        self._decode, self._preparing, self._finishing = decode, rest[:split], rest[split:]
        self._channels = outline.channels
        self.steps = [resolve_step(step) for step in steps]
        self.dtype = outline.dtype
        self.layout = outline.layout
        self.normalization = outline.normalization

    @property
    def spec(self) -> dict[str, Any]:
        return {"engine": "recipe", "steps": self.steps}

    def prepare_key(self) -> str:
        return _key([self._decode, *self._preparing])

    def finish_key(self) -> str:
        return fingerprint(self.prepare_key(), _key(self._finishing))

    def estimate_bytes(self) -> tuple[int, int]:
        for size in PROBE_SIZES:
            with suppress(BadSample):
                prepared = _size_after(self._preparing, size)
                finished = _size_after(self._finishing, prepared)
                break
        before, after = (height * width * self._channels for height, width in (prepared, finished))
        if self.dtype == "jpeg":
            return before // TYPICAL_JPEG_RATIO, after // TYPICAL_JPEG_RATIO
        return before, after * ITEM_BYTES[self.dtype]

    def prepare(self, data: bytes, limits: Limits) -> Picture:
        try:
            return _run(self._preparing, self._decode.open(data, limits))
        except MemoryError:
            raise BadSample(TOO_LARGE) from None

    def finish(self, picture: Picture) -> Picture:
        from tensorbake.imaging.canvas import Canvas

        if not self._finishing:
            return picture
        try:
            return _run(self._finishing, Canvas.resume(picture))
        except MemoryError:
            raise BadSample(TOO_LARGE) from None


def compile_recipe(steps: Sequence[Mapping[str, Any]], where: str = "recipe") -> Recipe:
    """Check each step and their order. `where` is the recipe's place in the config."""
    if isinstance(steps, str) or not isinstance(steps, Sequence) or not steps:
        raise UserError(f"{where}: expected a list of steps, starting with `decode`")
    parsed: list[Step] = []
    outline = Outline()
    sizes = PROBE_SIZES
    for index, entry in enumerate(steps):
        step = parse_step(entry, f"{where}[{index}]")
        try:
            _check_place(step, parsed, outline)
            step.plan(outline)
            sizes = _sizes_that_pass(step, sizes)
        except ValueError as reason:
            raise UserError(f"{where}[{index}].{_name(step)}: {reason}") from None
        parsed.append(step)
    if outline.dtype is None:
        raise UserError(f"{where}: the last step must be `tensor` or `jpeg`, to say what to write")
    return Recipe(parsed, outline)


def from_spec(spec: Mapping[str, Any]) -> Recipe:
    return compile_recipe(spec["steps"])


def parse_step(entry: object, where: str) -> Step:
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise UserError(
            f"{where}: a step is one name with its keys, such as `- tensor: {{layout: chw, …}}`. "
            "Check the dashes and the indentation."
        )
    [(name, keys)] = entry.items()
    model: type[Step] = load_plugin("tensorbake.steps", name, f"{where}: unknown step").STEP
    return validate({} if keys is None else keys, model, f"{where}.{name}")


def _run(steps: Sequence[Step], canvas: Canvas) -> Picture:
    for step in steps:
        step.apply(canvas)
    return canvas.picture()


def _check_place(step: Step, before: Sequence[Step], outline: Outline) -> None:
    if not before and not isinstance(step, Decode):
        raise ValueError("there are no pixels yet: a recipe starts with `decode`")
    if before and isinstance(step, Decode):
        raise ValueError("the image is already decoded")
    if outline.dtype is not None:
        raise ValueError(f"nothing can follow `{_name(before[-1])}`, which makes the output")


def _sizes_that_pass(step: Step, sizes: Sequence[Size]) -> list[Size]:
    passed, causes = [], []
    for size in sizes:
        try:
            passed.append(step.size_after(size))
        except BadSample as cause:
            causes.append(cause)
    if not passed:
        raise ValueError(
            f"no image can pass after the steps before it; a typical one is {causes[0]}"
        )
    return passed


def _size_after(steps: Sequence[Step], size: Size) -> Size:
    for step in steps:
        size = step.size_after(size)
    return size


def _first_of_cheap_half(steps: Sequence[Step]) -> int:
    halves = [step.half for step in steps]
    split = halves.index(Half.FINISH) if Half.FINISH in halves else len(halves)
    while split and halves[split - 1] is Half.EITHER:
        split -= 1
    return split


def _name(step: Step) -> str:
    return type(step).__module__.rpartition(".")[2]


def resolve_step(step: Step) -> dict[str, Any]:
    keys = msgspec.json.decode(msgspec.json.encode(step))
    return {_name(step): {key: value for key, value in keys.items() if value is not None}}


def _key(steps: Sequence[Step]) -> str:
    return fingerprint([(resolve_step(step), step.version, step.libraries()) for step in steps])
