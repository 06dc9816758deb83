# TensorRT's EfficientNet calibration, preprocessor V1MS, at 224
# For another size S, the fraction is S / (S + 32).
- decode: {library: pillow, exif: ignore, color: rgb}
- crop: {fraction: 0.875, rounding: floor}
- resize: {exact: {height: 224, width: 224}, filter: pillow-bicubic}
- normalize:
    like: numpy
    precision: float64
    mean: [123.68, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
- tensor: {layout: hwc, dtype: float32}
