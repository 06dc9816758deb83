"""Read the inputs of an ONNX file."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from tensorbake.builder.model import ModelInput
from tensorbake.containers.listings import indexed
from tensorbake.errors import UserError

MAX_BYTES = 2 << 30  # protobuf's limit. A larger model keeps its weights in other files.
# These move values without changing them.
MOVES = ("Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten")


class OnnxInputs(Struct):
    inputs: list[ModelInput]


def read_inputs(path: Path, index_dir: Path | None = None) -> list[ModelInput]:
    if not path.is_file():
        raise UserError(f"{path}: no such file (expected an ONNX model)")
    return indexed(path, OnnxInputs, lambda: OnnxInputs(_parse(path)), index_dir)[0].inputs


def _parse(path: Path) -> list[ModelInput]:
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
    return [_describe(value, graph, constants, path) for value in inputs]


def _describe(value: Any, graph: Any, constants: dict[str, Any], path: Path) -> ModelInput:
    from onnx import helper

    tensor = value.type.tensor_type
    try:
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    except KeyError:
        raise UserError(f"{path}: its input `{value.name}` is not a tensor") from None
    sides = tuple(side.dim_value if side.dim_value > 0 else None for side in tensor.shape.dim)
    shape = sides if tensor.HasField("shape") else None
    found = _quantisations(value.name, graph, constants, path) if "int" in dtype else set()
    return ModelInput(value.name, dtype, shape, *(found.pop() if len(found) == 1 else ()))


def _quantisations(
    name: str, graph: Any, constants: dict[str, Any], path: Path
) -> set[tuple[float, int]]:
    """The scale and zero point with which each reader of an input turns it into real numbers."""
    names, found = {name}, set()
    for node in graph.node:  # They are sorted so that a value is made before it is read.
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
