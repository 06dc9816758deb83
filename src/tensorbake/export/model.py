"""A recipe's tensors as an ONNX model."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import onnx
from onnx import TensorProto, helper

from tensorbake.errors import UserError
from tensorbake.export.canvas import GraphCanvas, NoExactOperators
from tensorbake.export.graph import Graph, GraphValue
from tensorbake.export.tracing import trace_step
from tensorbake.recipes.checking import step_name
from tensorbake.recipes.derived import Derived
from tensorbake.recipes.recipe import Recipe
from tensorbake.recipes.tensors import MAIN
from tensorbake.steps import Step
from tensorbake.steps.decode import Decode
from tensorbake.version import __version__

INPUT, TENSOR, SCALE, OFFSET = "image", "tensor", "scale", "offset"
# `Resize` gained `antialias` in opset 18.
EXACT_OPSET, APPROXIMATE_OPSET = 17, 18
_ENCODES = "it writes an image file, and a graph gives a tensor. End the recipe with `tensor`."
_NO_GRAPH = {
    "python": "a graph cannot call your function",
    "tiles": "it gives any number of tensors for an image",
    "warp_box": "it needs a box besides the image",
    "jpeg": _ENCODES,
    "png": _ENCODES,
}


class ExportedTensors(NamedTuple):
    """What is exported, by name. The recipes share one `decode`, and `MAIN` is among them."""

    recipes: Mapping[str, Recipe]
    derived: Mapping[str, Derived]

    @property
    def decode(self) -> Decode:
        step = self.recipes[MAIN].decoding
        assert step
        return step


def output_name(tensor: str) -> str:
    return TENSOR if tensor == MAIN else tensor


def build_model(tensors: ExportedTensors, is_exact: bool, where: str) -> onnx.ModelProto:
    for recipe in tensors.recipes.values():
        _refuse_steps(recipe, where)
    graph, decode = Graph(np.float64 if is_exact else np.float32), tensors.decode
    image, values, described = GraphValue(graph, INPUT, np.dtype(np.uint8)), {}, []

    def add(name: str, value: GraphValue, shape: Any, kind: int | None = None) -> None:
        sides = [
            f"{name}_{at}" if isinstance(one, GraphValue) else one for at, one in enumerate(shape)
        ]
        kind = kind or helper.np_dtype_to_tensor_dtype(value.dtype)
        values[name] = value
        described.append(helper.make_tensor_value_info(name, kind, sides))

    canvases = {}
    for name, recipe in tensors.recipes.items():
        canvas = canvases[name] = GraphCanvas(image, decode.channels, decode.color, is_exact)
        _draw(canvas, recipe, where)
        table = graph.constant(canvas.table.T)
        if recipe.dtype == "bfloat16":  # numpy holds its bits.
            graph.constants[table.name].data_type = TensorProto.BFLOAT16
        sides = dict(zip("hwc", (*canvas.size, canvas.channels), strict=True))
        shape = 1, *map(sides.get, canvas.layout)
        add(output_name(name), canvas.tensor(table), shape, graph.constants[table.name].data_type)
    placement = canvases[MAIN].placement
    for name, pair in ((SCALE, placement.scale), (OFFSET, placement.offset)):
        add(name, graph.vector(pair[::-1]).cast(np.float32).unsqueeze(0), (1, 2))
    for name, derived in tensors.derived.items():
        value, shape = _derive(derived, canvases[MAIN])
        add(name, value.cast(derived.type).unsqueeze(0), (1, *shape))
    nodes, constants = graph.finish(values)
    source = helper.make_tensor_value_info(
        INPUT, TensorProto.UINT8, ["height", "width", decode.channels]
    )
    whole = helper.make_graph(nodes, "tensorbake", [source], described, constants)
    opset = helper.make_opsetid("", EXACT_OPSET if is_exact else APPROXIMATE_OPSET)
    return helper.make_model(
        whole,
        opset_imports=[opset],
        ir_version=helper.find_min_ir_version_for([opset]),
        producer_name="tensorbake",
        producer_version=__version__,
    )


def _refuse_steps(recipe: Recipe, where: str) -> None:
    for step in recipe.running_steps:
        if cause := _NO_GRAPH.get("python" if step.call else step_name(step)):
            raise UserError(f"{where}: `{step_name(step)}` cannot be exported: {cause}")


def _draw(canvas: GraphCanvas, recipe: Recipe, where: str) -> None:
    for step in recipe.running_steps[1:]:
        try:
            _apply(step, canvas)
        except NoExactOperators as cause:
            advice = " `--approximate` uses ONNX's `Resize` for it." * canvas.is_exact
            raise UserError(
                f"{where}: `{step_name(step)}` cannot be exported: {cause}.{advice}"
            ) from None


def _apply(step: Step, canvas: GraphCanvas) -> None:
    if not step.moves_pixels:
        step.apply(cast(Any, canvas))
        return
    is_refused, calls = trace_step(canvas.graph, step, canvas.size)
    canvas.refuse(is_refused, f"{step_name(step)}_refuses_this_image_size")
    for method, arguments in calls:
        getattr(canvas, method)(*arguments)


def _derive(derived: Derived, canvas: GraphCanvas) -> tuple[GraphValue, tuple[Any, ...]]:
    """As `Derived.compute`, with its shape."""
    graph, placement, size = canvas.graph, canvas.placement, canvas.size
    top, left, bottom, right = placement.padding
    if derived.derive == "valid_mask":
        shape = tuple(math.ceil(side / derived.stride) for side in size)
        rows, columns = (
            ((places := graph.range(count) * derived.stride) >= start) & (places < stop)
            for count, start, stop in zip(
                shape, (top, left), (size[0] - bottom, size[1] - right), strict=True
            )
        )
        mask = rows.unsqueeze(1) & columns
        return ~mask if derived.invert else mask, shape
    pair = {
        "image_size": (size[0] - top - bottom, size[1] - left - right),
        "source_size": placement.original or (),
        "scale_factor": placement.scale,
    }[derived.derive]
    return abs(graph.vector([pair["yx".index(axis)] for axis in derived.order])), (
        len(derived.order),
    )
