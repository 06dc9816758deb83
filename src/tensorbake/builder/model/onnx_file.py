"""Read the inputs and outputs of an ONNX file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from tensorbake.builder.model import ModelInput
from tensorbake.containers.listings import indexed
from tensorbake.errors import UserError

MAX_BYTES = 2 << 30  # protobuf's limit. A larger model keeps its weights in other files.
# Operators that rearrange values without changing them.
MOVES = ("Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten")


class OnnxModel(Struct):
    inputs: list[ModelInput]
    outputs: dict[str, tuple[int | None, ...] | None]  # shapes, in the form of `ModelInput.shape`
    weights: list[str]  # the files beside it that hold its constants
    axes: dict[str, list[str]]  # the names of each input's axes


def read_model(path: Path, index_dir: Path | None = None) -> OnnxModel:
    if not path.is_file():
        raise UserError(f"{path}: no such file (expected an ONNX model)")
    return indexed(path, OnnxModel, lambda: _parse(path), index_dir)[0]


def _parse(path: Path) -> OnnxModel:
    import onnx
    from google.protobuf.message import DecodeError

    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is not an ONNX model: it has over 2 GB")
    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except DecodeError:
        raise UserError(f"{path} is not an ONNX model, or is cut short") from None
    # Old exporters list the weights among the inputs.
    constants = {tensor.name: tensor for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if not inputs:
        raise UserError(f"{path} is not an ONNX model with inputs")
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    return OnnxModel(
        [_describe(value, graph, constants, path) for value in inputs],
        {value.name: _shape(value) for value in graph.output},
        sorted(set(_external_files(graph))),
        {one.name: [side.dim_param for side in one.type.tensor_type.shape.dim] for one in inputs},
    )


def _shape(value: Any) -> tuple[int | None, ...] | None:
    tensor = value.type.tensor_type
    sides = tuple(side.dim_value if side.dim_value > 0 else None for side in tensor.shape.dim)
    return sides if tensor.HasField("shape") else None


def _external_files(graph: Any) -> Iterator[str]:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(t for one in attributes for t in (one.t, *one.tensors))):
        yield from (entry.value for entry in tensor.external_data if entry.key == "location")
    for inner in (g for one in attributes for g in (one.g, *one.graphs)):
        yield from _external_files(inner)


def _describe(value: Any, graph: Any, constants: dict[str, Any], path: Path) -> ModelInput:
    from onnx import TensorProto, helper

    kind = value.type.tensor_type.elem_type
    try:
        # Older releases of onnx map a type that numpy lacks to a different numpy type.
        name = TensorProto.DataType.Name(kind)
        is_native = not re.match("BFLOAT|FLOAT[48]|U?INT[24]$", name)
        dtype = helper.tensor_dtype_to_np_dtype(kind).name if is_native else name.lower()
    except (KeyError, ValueError):
        raise UserError(f"{path}: its input `{value.name}` is not a tensor") from None
    found = _quantisations(value.name, graph, constants, path) if "int" in dtype else set()
    return ModelInput(value.name, dtype, _shape(value), *(found.pop() if len(found) == 1 else ()))


def _quantisations(
    name: str, graph: Any, constants: dict[str, Any], path: Path
) -> set[tuple[float, int]]:
    """The (scale, zero point) of each node that dequantises the input `name`."""
    names, found = {name}, set()
    for node in graph.node:  # ONNX sorts nodes topologically.
        if not node.input or node.input[0] not in names:
            continue
        if node.op_type in MOVES:
            names.add(node.output[0])
        elif node.op_type == "DequantizeLinear" or node.op_type.startswith("QLinear"):
            given = [key for key in node.input[1:3] if key]
            if given and all(key in constants for key in given):
                arrays = [_value_of(constants[key], path) for key in given]
                if all(array.size == 1 for array in arrays):
                    # The shortest text that gives the same float32.
                    scale = float(str(arrays[0].astype("float32").reshape(-1)[0]))
                    found.add((scale, int(arrays[1].item()) if len(arrays) > 1 else 0))
    return found


def _value_of(tensor: Any, path: Path) -> Any:
    from onnx import checker, numpy_helper

    try:
        return numpy_helper.to_array(tensor, str(path.parent))
    except (checker.ValidationError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path}: its constant `{tensor.name}` cannot be read: {error}") from None
