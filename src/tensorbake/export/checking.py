"""Run an exported graph beside the recipe's own code, and compare their outputs."""

import copy
import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from msgspec import Struct, field
from numpy.typing import NDArray
from PIL import Image

from tensorbake.errors import BadSample
from tensorbake.export.model import INPUT, OFFSET, SCALE, TENSOR, ExportedTensors, output_name
from tensorbake.formats._packs import values_of
from tensorbake.imaging import Size, SourceImage
from tensorbake.imaging.decoding import DecodeRequest, decode
from tensorbake.recipes.tensors import MAIN
from tensorbake.support.extras import import_extra
from tensorbake.support.limits import Limits

AWKWARD_SIZES = [
    *((1, 1), (1, 7), (9, 2), (31, 33), (13, 257), (401, 17), (101, 101), (255, 257)),
    *((375, 500), (500, 333), (427, 640), (641, 639), (1009, 1511), (2003, 701)),
]
MAX_VALUES = 20_000_000  # Resizing a thin image by its short side can make it huge.
MAX_SOURCE_VALUES = 150_000_000  # The graph may need 3 GB for an image this large.

Outputs = dict[str, NDArray[Any]]


class Tally(Struct):
    count: int = 0
    equal: int = 0
    refused: int = 0  # counted in `equal`: refused by both the recipe and the graph
    unequal: list[str] = field(default_factory=list)
    misplaced: int = 0  # counted in `unequal`: another size or position, or refused by only one
    largest: float = 0  # the main tensor's largest difference, among those not misplaced
    means: list[float] = field(default_factory=list)


def generated_images(tensors: ExportedTensors) -> Iterator[tuple[str, bytes]]:
    """Noise images, which expose any rounding, at odd sizes and at the recipe's own sizes."""
    recipe, random = tensors.recipes[MAIN], np.random.default_rng(0)
    sides = sorted({side for side in _numbers_in(recipe.steps) if 16 <= side <= 1400})[-3:]
    own = [size for n in sides for size in ((n, n), (2 * n, 2 * n), (n - 1, n + 1), (n, 2 * n + 1))]
    for size in dict.fromkeys([*AWKWARD_SIZES, *own]):
        if _is_small(tensors, size):
            pixels = random.integers(0, 256, (*size, tensors.decode.channels), np.uint8)
            file = io.BytesIO()
            Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels).save(
                file, "PNG", compress_level=0
            )
            yield f"{size[0]} by {size[1]} pixels", file.getvalue()


def _numbers_in(keys: object) -> Iterator[int]:
    if type(keys) is int:
        yield keys
    for one in keys.values() if isinstance(keys, dict) else keys if isinstance(keys, list) else ():
        yield from _numbers_in(one)


def _is_small(tensors: ExportedTensors, size: Size) -> bool:
    try:
        specs = [recipe.foresee(size) for recipe in tensors.recipes.values()]
    except BadSample:
        return True
    return all(spec and np.prod(spec.shape) <= MAX_VALUES for spec in specs)


class Runtime:
    """A model in ONNX Runtime. `run` gives None where the graph fails."""

    def __init__(self, model: onnx.ModelProto) -> None:
        runtime, model = import_extra("onnxruntime"), copy.deepcopy(model)
        self._names = [output.name for output in model.graph.output]
        for output in model.graph.output:
            if output.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:  # numpy lacks it.
                name, to = f"{output.name} as float", onnx.TensorProto.FLOAT
                model.graph.node.append(onnx.helper.make_node("Cast", [output.name], [name], to=to))
                output.name, output.type.tensor_type.elem_type = name, to
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        self._session = runtime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def run(self, pixels: NDArray[Any]) -> Outputs | None:
        try:
            found = self._session.run(None, {INPUT: np.ascontiguousarray(pixels)})
        except Exception:  # ONNX Runtime's errors share no narrower class.
            return None
        return dict(zip(self._names, found, strict=True))


def compare(
    runtime: Runtime, tensors: ExportedTensors, images: Iterable[tuple[str, bytes]], limits: Limits
) -> Tally:
    """Compare the graph with the recipe on `images`, which are names and encoded files.

    Huge images, and those that do not decode to uint8, are passed over.
    """
    tally, step = Tally(), tensors.decode
    for name, data in images:
        try:
            pixels = decode(
                data, DecodeRequest(step.library, step.color, step.exif == "apply", limits, [])
            )
        except BadSample:
            continue
        if pixels.dtype == np.uint8 and pixels.size <= MAX_SOURCE_VALUES:
            _count(tally, name, runtime.run(pixels), expected_outputs(tensors, data, limits))
    return tally


def expected_outputs(tensors: ExportedTensors, data: bytes, limits: Limits) -> Outputs | None:
    """What a job makes of the file, or None if it is a bad sample."""
    found = {}
    for name, recipe in tensors.recipes.items():
        try:
            images = list(recipe.prepare_source(SourceImage(data), limits))
            recipe.outputs(list(map(recipe.describe, images)), limits)
        except BadSample:
            return None
        finished = recipe.finish_batch(images)
        found[output_name(name)] = values_of(finished.array(0), str(recipe.dtype))
        if name == MAIN:
            metadata = finished.metadata[0]
    for name in (SCALE, OFFSET):
        found[name] = np.array([metadata[name]["x"], metadata[name]["y"]], np.float32)
    found |= {name: derived.compute(metadata, None) for name, derived in tensors.derived.items()}
    return {name: array[None] for name, array in found.items()}


def _count(tally: Tally, name: str, given: Outputs | None, expected: Outputs | None) -> None:
    tally.count += 1
    if given is None and expected is None:
        tally.equal, tally.refused = tally.equal + 1, tally.refused + 1
        return
    if given and expected and all(_is_equal(key, given[key], expected[key]) for key in expected):
        tally.equal += 1
        tally.means.append(0)
        return
    tally.unequal.append(name)
    if not (given and expected and _lie_alike(given, expected)):
        tally.misplaced += 1
        return
    difference = np.abs(given[TENSOR].astype(np.float64) - expected[TENSOR])
    tally.largest = max(tally.largest, float(difference.max()))
    tally.means.append(float(difference.mean()))


def _is_equal(name: str, given: NDArray[Any], expected: NDArray[Any]) -> bool:
    if name in (SCALE, OFFSET):  # Compare by value, so that -0.0 equals 0.0.
        return np.array_equal(given, expected)
    forms = [(one.shape, one.dtype, one.tobytes()) for one in (given, expected)]
    return forms[0] == forms[1]


def _lie_alike(given: Outputs, expected: Outputs) -> bool:
    return given[TENSOR].shape == expected[TENSOR].shape and all(
        np.allclose(given[name], expected[name], 1e-5, 1e-3) for name in (SCALE, OFFSET)
    )
