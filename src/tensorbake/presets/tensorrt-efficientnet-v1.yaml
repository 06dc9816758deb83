# TensorRT's EfficientNet calibration, preprocessor V1, at 224
# For another size S, the fraction is S / (S + 32).
- decode: {library: pillow, exif: ignore, color: rgb}
- crop: {fraction: 0.875, rounding: floor}
- resize: {exact: {height: 224, width: 224}, filter: pillow-bicubic}
- normalize: {like: torchvision, mean: [0, 0, 0], std: [1, 1, 1]}
- tensor: {layout: hwc, dtype: float32}
