"""Exported graphs under OpenVINO, which computes float64 and some integers as float32."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

from tensorbake.config.loading import load_config
from tensorbake.export.checking import Runtime
from tensorbake.export.model import build_model
from tensorbake.export.subject import find_subject

RUN = """
import sys
sys.modules["openvino_telemetry"] = None
import numpy, openvino
model = openvino.Core().compile_model("graph.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
numpy.savez("outputs", *(model(image)[0] for image in numpy.load("inputs.npz").values()))
"""


@pytest.mark.skipif("TENSORBAKE_OPENVINO" not in os.environ, reason="needs a Python with OpenVINO")
@pytest.mark.parametrize(
    ("name", "share", "levels"),
    [("smlp", 2e-4, 2), ("vit", 2e-3, 1), ("caffe", 0, 0), ("yolo-predict", 5e-4, 1)],
)
def test_few_values_differ(shared, tmp_path, name, share, levels):
    paths = sorted((shared / "data/imagenet").glob("*/*"))[::5]
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    tensors = find_subject(load_config({}), name).tensors
    onnx.save(model := build_model(tensors, True, name), tmp_path / "graph.onnx")
    np.savez(tmp_path / "inputs", *images)
    command = [os.environ["TENSORBAKE_OPENVINO"], "-c", RUN]
    subprocess.run(command, cwd=tmp_path, timeout=120, check=True)
    runtime, std = Runtime(model), min(tensors.recipes["image"].normalization[1])
    exact = np.stack([runtime.run(image)["tensor"] for image in images])
    apart = np.abs(np.stack(list(np.load(tmp_path / "outputs.npz").values())) - exact) * std
    assert (apart > 0).mean() <= share and apart.max().round() <= levels
