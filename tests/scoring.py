"""Write a model's outputs for a built target, and score them as `tensorbake score` does."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tensorbake.cli import main

DECODE = {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}}
TENSOR = {"tensor": {"layout": "chw", "dtype": "float32"}}


def write_outputs(project, output_of, folder="out", suffix=".npy", target="t"):
    """`output_of(index, line)` gives an array, or a tuple of them."""
    folder = project.folder / folder
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for index, line in enumerate(project.manifest(target)):
        given, stem = output_of(index, line), Path(line["file"]).stem
        named = (
            {f"_{n}": one for n, one in enumerate(given)} if type(given) is tuple else {"": given}
        )
        for ending, array in named.items():
            path = folder / f"{stem}{ending}{suffix}"
            np.save(path, array) if suffix == ".npy" else np.ascontiguousarray(array).tofile(path)


def score(project, *words, folder="out", **keys):
    """The report, or the error."""
    words = [project.out, project.folder / folder, "--json", *words]
    for key, value in keys.items():
        words += [f"--{key.replace('_', '-')}"] + [value] * (value is not True)
    with contextlib.chdir(project.folder):
        with contextlib.redirect_stdout(out := io.StringIO()):
            with contextlib.redirect_stderr(err := io.StringIO()):
                status = main(["score", *map(str, words)])
    return err.getvalue() if status else json.loads(out.getvalue())


def save_linear_model(path, weights, batch=1, **options):
    """Scores that are a linear function of each channel's mean."""
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 3, 12, 12])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [batch, len(weights[0])])],
        [numpy_helper.from_array(np.float32(weights), "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, **options)
