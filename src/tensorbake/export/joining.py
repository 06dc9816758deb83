"""Put an exported recipe in front of the model that takes its tensors."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, version_converter

from tensorbake.builder.model import ModelInput
from tensorbake.builder.model.onnx_file import MAX_BYTES, read_model
from tensorbake.errors import UserError
from tensorbake.export.checking import Runtime
from tensorbake.export.model import APPROXIMATE_OPSET, INPUT, OFFSET, SCALE, output_name
from tensorbake.recipes.checking import PROBE_SIZES

LEAST_OPSET = 13  # From here on, the operators of an exact graph mean the same in every opset.


def in_front_of(
    ours: onnx.ModelProto, path: Path, paired: Mapping[str, ModelInput], is_exact: bool
) -> onnx.ModelProto:
    """Join `ours` and the model at `path`. The outputs are the model's, `scale` and `offset`."""
    joined = _load(path, LEAST_OPSET if is_exact else APPROXIMATE_OPSET)
    front, back = copy.deepcopy(ours.graph), joined.graph
    taken = {name for graph in _graphs(back) for name in _names_in(graph)}
    theirs = {INPUT: _unused(INPUT, taken)}
    _rename(back, theirs)
    ranks = {one.name: len(one.type.tensor_type.shape.dim) for one in front.output}
    names = {name: _unused(name, taken) for name in _names_in(front) if name != INPUT}
    _rename(front, names)

    batch_axis = helper.make_tensor(_unused("tensorbake/batch", taken), TensorProto.INT64, [1], [0])
    for tensor, given in paired.items():
        made, fed = output_name(tensor), theirs.get(given.name, given.name)
        if given.shape is None or len(given.shape) == ranks[made]:
            front.node.append(helper.make_node("Identity", [names[made]], [fed]))
        else:
            front.node.append(helper.make_node("Squeeze", [names[made], batch_axis.name], [fed]))
    nodes = [*front.node, *copy.deepcopy(back.node)]
    del back.node[:], back.input[:]  # Old exporters also list the weights as inputs.
    back.node.extend(nodes)
    back.input.extend(front.input)
    used = {name for node in front.node for name in node.input}
    back.initializer.extend(one for one in (*front.initializer, batch_axis) if one.name in used)
    back.output.extend(one for one in front.output if one.name in (names[SCALE], names[OFFSET]))
    joined.ir_version = max(joined.ir_version, ours.ir_version)
    return joined


def check_joined(joined: onnx.ModelProto, path: Path, channels: int) -> list[str]:
    """Warn if the joined model does not run. Its operators may need another runtime."""
    try:
        works = Runtime(joined).run(np.zeros((*PROBE_SIZES[0], channels), np.uint8)) is not None
    except Exception:  # ONNX Runtime's errors share no narrower class.
        works = False
    return [] if works else [f"warning: with {path} in it, the file did not run in ONNX Runtime"]


def _load(path: Path, least_opset: int) -> onnx.ModelProto:
    files = [path, *(path.parent / name for name in read_model(path).weights)]
    if sum(file.stat().st_size for file in files) > MAX_BYTES - (1 << 20):
        raise UserError(
            f"{path} has over 2 GB, which one ONNX file cannot hold. Leave out --model."
        )
    try:
        model = onnx.load(path, format="protobuf")
    except (onnx.checker.ValidationError, ValueError) as error:
        raise UserError(f"{path}: its weights cannot be read: {error}") from None
    opsets = [one.version for one in model.opset_import if one.domain in ("", "ai.onnx")]
    if not opsets:
        model.opset_import.append(helper.make_opsetid("", least_opset))
    elif opsets[0] < least_opset:
        try:
            return version_converter.convert_version(model, least_opset)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise UserError(
                f"{path} has opset {opsets[0]}, and cannot be converted to {least_opset}: "
                f"{str(error).splitlines()[0]:.200} Export it again with a later one."
            ) from None
    return model


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for inner in (*[attribute.g] * attribute.HasField("g"), *attribute.graphs):
            yield from _graphs(inner)


def _described(graph: Any) -> Iterator[Any]:
    return itertools.chain(graph.input, graph.output, graph.value_info, graph.initializer)


def _names_in(graph: Any) -> set[str]:
    made = (name for node in graph.node for name in (*node.output, node.name))
    return {*made, *(one.name for one in _described(graph))} - {""}


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    return next(one for one in itertools.chain([name], numbered) if one not in taken)


def _rename(outer: Any, names: Mapping[str, str]) -> None:
    for graph in _graphs(outer):
        for one in itertools.chain(_described(graph), graph.node):
            one.name = names.get(one.name, one.name)
        for own in (own for node in graph.node for own in (node.input, node.output)):
            own[:] = [names.get(name, name) for name in own]
