"""A stand-in for your runner: `run_onnx.py FILE.onnx INPUTS OUTPUTS` runs each `.bin` file."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

model, inputs, outputs = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
session = onnxruntime.InferenceSession(model)
(wanted,) = session.get_inputs()
dtype = wanted.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32")
outputs.mkdir(exist_ok=True)
for path in inputs.glob("*.bin"):
    batch = np.fromfile(path, dtype).reshape(wanted.shape)
    session.run(None, {wanted.name: batch})[0].tofile(outputs / path.name)
