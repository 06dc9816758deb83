"""The `torch-` filters, and quantising. Record it on x86-64 with torch, onnx and onnxruntime."""

import numpy as np
from exactness.support import BYTES, DECODE, PHOTOGRAPHS, SMALL, Claim, opened

NEEDS = {"torch": "2.", "onnxruntime": "1."}


def resizer(height, width, kernel):
    def resize(data):
        import torch

        batch = torch.from_numpy(np.array(opened(data))).permute(2, 0, 1)[None]
        made = torch.nn.functional.interpolate(batch, (height, width), mode=kernel, antialias=True)
        return made[0].permute(1, 2, 0)

    return resize


def quantiser(dtype, scale, zero_point):
    def quantise(data):
        import onnxruntime
        from onnx import helper, numpy_helper

        inputs = {"scale": np.array(scale, np.float32), "zero": np.array(zero_point, dtype)}
        graph = helper.make_graph(
            [helper.make_node("QuantizeLinear", ["x", *inputs], ["y"])],
            "quantise",
            [helper.make_tensor_value_info("x", 1, None)],
            [helper.make_empty_tensor_value_info("y")],
            [numpy_helper.from_array(value, name) for name, value in inputs.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        return session.run(None, {"x": np.float32(opened(data)) - 100})[0]

    return quantise


def claims():
    for kernel in "bilinear", "bicubic":
        for height, width in (30, 40), (150, 131), (48, 7):
            resize = {"exact": {"height": height, "width": width}, "filter": f"torch-{kernel}"}
            steps, real = [DECODE, {"resize": resize}, BYTES], resizer(height, width, kernel)
            yield Claim(f"{kernel} to {height} by {width}", steps, real, SMALL + PHOTOGRAPHS[:1])
    centred = {"normalize": {"like": "numpy", "precision": "float32", "mean": 100, "std": 1}}
    for dtype, scale, zero_point in ("int8", 2.0, -7), ("int8", 0.7, 3), ("uint8", 0.9, 101):
        tensor = {"layout": "hwc", "dtype": dtype, "scale": scale, "zero_point": zero_point}
        steps = [DECODE, centred, {"tensor": tensor}]
        yield Claim(f"{dtype} in steps of {scale}", steps, quantiser(dtype, scale, zero_point))
