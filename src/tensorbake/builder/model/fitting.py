"""Check a target's tensors against its model's inputs."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tensorbake.builder.model import ModelInput, shape_text
from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import TensorSpec
from tensorbake.recipes.tensors import MAIN, Outputs, TensorSet

COLOR_CHANNELS = (1, 3, 4)
OTHER_LAYOUT = {"chw": "hwc", "hwc": "chw"}


def pair_inputs(inputs: list[ModelInput], target: Target, where: str) -> dict[str, ModelInput]:
    """Map each tensor's name to the model input that it feeds.

    A further tensor is matched by its name or its `input` key. The main tensor feeds the remaining
    input.
    """
    by_input = {keys.input or name: name for name, keys in target.tensors.items()}
    declared = {keys.input for keys in target.tensors.values() if keys.input}
    if unknown := declared.difference(given.name for given in inputs):
        listed = "; ".join(map(str, inputs))
        raise UserError(f"{where}: the model has no input `{min(unknown)}`, only {listed}")
    paired = {by_input[given.name]: given for given in inputs if given.name in by_input}
    rest = [given for given in inputs if given.name not in by_input]
    if rest:
        paired[MAIN] = max(rest, key=lambda given: len(given.shape or "nchw"))
    if missing := [given for given in rest if given is not paired[MAIN]]:
        name = missing[0].name
        example = "derive: valid_mask" if "mask" in name else "recipe: … or derive: …"
        raise UserError(
            f"{where}: the model has an input that the target lacks\n"
            f"  the model takes   {'; '.join(map(str, inputs))}\n"
            f"  the target gives  {', '.join([MAIN, *target.tensors])}\n"
            f"Add it under `tensors`, as in `tensors: {{{name}: {{{example}}}}}`. "
            "A tensor of another name feeds it with the key `input`."
        )
    return paired


def check_fit(
    paired: Mapping[str, ModelInput],
    target: Target,
    tensors: TensorSet,
    variants: Iterable[Outputs],
    count: int | None,
    where: str,
) -> None:
    """Raise UserError if the tensors do not fit the model's inputs.

    `variants` are the shapes that samples have. A variant may lack a tensor whose shape is not
    known yet.
    """
    batch = target.format_keys.get("batch_size") or 1
    is_batched = target.format in ("bin", "npy")
    batch = (count if batch == "all" else batch) if is_batched else None
    is_short = target.format_keys.get("tail") == "short" and count and batch and count % batch
    for outputs in variants:
        for name, wanted in paired.items():
            if name not in outputs:
                continue
            given = outputs[name]
            advice = (
                _shape_advice(name, wanted, given, tensors)
                or _batch_advice(wanted, given, batch, bool(is_short))
                or _type_advice(name, wanted, given, tensors)
            )
            if advice:
                shape = (batch, *given.shape) if batch else given.shape
                raise UserError(
                    f"{where}: the tensors do not fit {target.model}\n"
                    f"  the model takes   {wanted}{_quantised(wanted.scale, wanted.zero_point)}\n"
                    f"  the target gives  `{name}`, {given.dtype} of {shape_text(shape)}"
                    f"{_quantised(*_quantisation(name, tensors))}\n{advice}"
                )


def _shape_advice(name: str, wanted: ModelInput, given: TensorSpec, tensors: TensorSet) -> str:
    if wanted.shape is None:
        return ""
    rank, where = len(given.shape), _where(name)
    has_batch = len(wanted.shape) == rank + 1
    sides = wanted.shape[1:] if has_batch else wanted.shape
    pipeline = tensors.pipelines.get(name)
    layout = pipeline.layout if pipeline else None
    if rank == len(sides) and _fits(sides, given.shape):
        return ""
    if name in tensors.derived:
        return (
            f"Change `tensors.{name}`: its `derive`, `axes` or `stride`, or the main recipe's size."
        )
    if layout is None:
        return f"Change what the function of {where} returns."
    if len(sides) != rank or layout not in OTHER_LAYOUT:
        return f"Change `tensor.layout` or the size in {where}."
    channels, other = layout.index("c"), 2 - layout.index("c")
    if sides[channels] not in COLOR_CHANNELS and sides[other] in COLOR_CHANNELS:
        return f"Set `tensor: {{layout: {OTHER_LAYOUT[layout]}}}` in {where}."
    if sides[channels] not in (None, given.shape[channels]):
        return f"Change `decode.color` in {where}."
    return f"Change the size of the last `resize`, `crop` or `pad` in {where}."


def _batch_advice(wanted: ModelInput, given: TensorSpec, batch: int | None, is_short: bool) -> str:
    if wanted.shape is None or batch is None:
        return ""
    size = wanted.shape[0] if len(wanted.shape) > len(given.shape) else 1
    if size not in (None, batch):
        return f"Set the target's `batch_size: {size}`."
    return "The last batch is short. Set the target's `tail: pad`." if size and is_short else ""


def _type_advice(name: str, wanted: ModelInput, given: TensorSpec, tensors: TensorSet) -> str:
    scale, zero_point = _quantisation(name, tensors)
    # Plain uint8 pixels may be just what a quantised input expects, so they need no scale.
    same_steps = wanted.scale is None or (
        given.dtype == "uint8"
        if scale is None
        else math.isclose(scale, wanted.scale, rel_tol=1e-6) and zero_point == wanted.zero_point
    )
    if given.dtype == wanted.dtype and (same_steps or tensors.dtype_of(name) is None):
        return ""
    if name in tensors.derived:
        return f"Set `tensors.{name}.dtype: {wanted.dtype}`."
    keys = f"dtype: {wanted.dtype}"
    if wanted.scale is not None:
        keys += f", scale: {wanted.scale}, zero_point: {wanted.zero_point}"
    return f"Set `tensor: {{{keys}}}` in {_where(name)}."


def _fits(sides: tuple[int | None, ...], shape: tuple[int, ...]) -> bool:
    return all(side in (None, size) for side, size in zip(sides, shape, strict=True))


def _quantisation(name: str, tensors: TensorSet) -> tuple[Any, Any]:
    steps = (tensors.specs[name].pipeline or {}).get("steps") or [{}]
    keys = steps[-1].get("tensor", {})
    return keys.get("scale"), keys.get("zero_point")


def _quantised(scale: float | None, zero_point: int | None) -> str:
    return "" if scale is None else f", with scale {scale} and zero point {zero_point}"


def _where(name: str) -> str:
    return "the recipe" if name == MAIN else f"`tensors.{name}.recipe`"
