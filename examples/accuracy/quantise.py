"""Quantise a model on a built target: `quantise.py FLOAT.onnx CALIBRATION_FOLDER INT8.onnx`."""

import sys

from onnxruntime import quantization

import tensorbake


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, folder: str) -> None:
        self.batches = ({"input": array[None]} for array, _ in tensorbake.open_target(folder))

    def get_next(self) -> dict | None:
        return next(self.batches, None)


source, folder, result = sys.argv[1:]
quantization.quantize_static(
    source,
    result,
    Calibration(folder),
    per_channel=True,
    activation_type=quantization.QuantType.QUInt8,
    reduce_range=True,  # Processors without VNNI overflow on the full range.
)
