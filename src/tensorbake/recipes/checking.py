"""Parse a recipe's steps, and refuse an order in which they cannot work."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from tensorbake.errors import BadSample, UserError
from tensorbake.steps import Outline, Size, Step
from tensorbake.steps.decode import Decode
from tensorbake.steps.normalize import Normalize
from tensorbake.steps.python import Python
from tensorbake.steps.remap import Remap
from tensorbake.steps.rescale import Rescale
from tensorbake.steps.tiles import Tiles
from tensorbake.support.plugins import find_plugin
from tensorbake.support.validation import validate

# A recipe that fails on every one of these is refused. The first is a typical photograph.
PROBE_SIZES = [(375, 500), (500, 375), (1, 1), (30_000, 30_000), (32, 8_000), (8_000, 32)]


def check_steps(entries: Sequence[Mapping[str, Any]], where: str) -> tuple[list[Step], Outline]:
    """The steps, and what is known of their result."""
    if isinstance(entries, str) or not isinstance(entries, Sequence) or not entries:
        raise UserError(f"{where}: expected a list of steps, starting with `decode`")
    steps: list[Step] = []
    outline = Outline()
    sizes = PROBE_SIZES
    for index, entry in enumerate(entries):
        step = parse_step(entry, f"{where}[{index}]")
        try:
            _check_place(step, steps, outline)
            step.plan(outline)
            sizes = PROBE_SIZES if step.call else _sizes_that_pass(step, sizes)
        except ValueError as reason:
            raise UserError(f"{where}[{index}].{step_name(step)}: {reason}") from None
        steps.append(step)
    if outline.dtype is None and not isinstance(steps[-1], Python):
        raise UserError(
            f"{where}: the last step must be `tensor`, `jpeg`, `png` or `python`, "
            "to say what to write"
        )
    return steps, outline


def with_postponed(steps: Sequence[Step]) -> list[Step]:
    """The steps in running order. A postponed step follows the last `normalize` or `rescale`."""
    found = list(steps)
    for place, step in reversed(list(enumerate(steps))):
        if postponed := step.postponed():
            later = range(place, len(found))
            ends = [at + 1 for at in later if isinstance(found[at], Normalize | Rescale)]
            found.insert(max(ends, default=len(found) - 1), postponed)
    return found


def outline_of(channels: int, dtype: str, before: Sequence[Step]) -> Outline:
    """What is known of an array that the steps `before` have made."""
    floats = "float" in dtype
    were_indices = any(
        isinstance(step, Remap) or (isinstance(step, Decode) and step.color == "index")
        for step in before
    )
    indices = were_indices and not floats and (channels == 1 or not _has(before, Python))
    return Outline(channels, floats, indices, is_wide=not floats and dtype != "uint8")


def plan_again(steps: Sequence[Step], outline: Outline) -> None:
    """Replan `steps` once an image's type and values are known. A ValueError names the step."""
    for step in steps:
        try:
            step.plan(outline)
        except ValueError as reason:
            raise ValueError(f"`{step_name(step)}` refuses: {reason}") from None


def parse_step(entry: object, where: str) -> Step:
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise UserError(
            f"{where}: a step is one name with its keys, such as `- tensor: {{layout: chw, …}}`. "
            "Check the dashes and the indentation."
        )
    [(name, keys)] = entry.items()
    keys = {} if keys is None else keys
    plugin = find_plugin("tensorbake.steps", name, f"{where}: unknown step")
    if plugin.is_ours:
        model: type[Step] = plugin.load("STEP")
        return validate(keys, model, f"{where}.{name}")
    # Another package's step is a function, which planning need not import.
    return validate({"function": plugin.reference, "args": keys}, Python, f"{where}.{name}")


def step_name(step: Step) -> str:
    return type(step).__module__.rpartition(".")[2]


def resolve_step(step: Step) -> dict[str, Any]:
    keys = msgspec.json.decode(msgspec.json.encode(step))
    if step.call:
        # JSON would turn infinity into null, and number keys into text.
        (keys.get("size") or keys)["args"] = dict(sorted(step.call.args.items()))
    return {step_name(step): {key: value for key, value in keys.items() if value is not None}}


def _check_place(step: Step, before: Sequence[Step], outline: Outline) -> None:
    reads_file = isinstance(step, Decode) or (isinstance(step, Python) and step.takes != "array")
    if not before and not reads_file:
        or_else = ", or `takes` is `path` or `bytes`" if isinstance(step, Python) else ""
        raise ValueError(f"there are no pixels yet: a recipe starts with `decode`{or_else}")
    if before and reads_file:
        raise ValueError("the image is already decoded")
    if outline.dtype is not None:
        raise ValueError(f"nothing can follow `{step_name(before[-1])}`, which makes the output")
    if isinstance(step, Tiles) and _has(before, Tiles):
        raise ValueError("the image is already cut into tiles")
    moves = [one for one in before if one.moves_pixels and not isinstance(one, Python)]
    if step.needs_box and moves:
        raise ValueError(
            f"a box is in the source's pixels, so put it before `{step_name(moves[0])}`"
        )
    if len({one.env for one in (*before, step) if isinstance(one, Python) and one.env}) > 1:
        raise ValueError("a recipe runs in one environment, and an earlier step has another `env`")


def _has(steps: Sequence[Step], kind: type[Step]) -> bool:
    return any(isinstance(step, kind) for step in steps)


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
