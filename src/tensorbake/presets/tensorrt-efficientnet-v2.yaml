# TensorRT's EfficientNet calibration, preprocessor V2, at 224
# For another size S, the fraction is S / (S + 32). From 320 up, drop the crop.
- decode: {library: pillow, exif: ignore, color: rgb}
- crop: {fraction: 0.875, rounding: floor}
- resize: {exact: {height: 224, width: 224}, filter: pillow-bilinear}
- normalize: {like: numpy, precision: float32, mean: [128, 128, 128], std: [128, 128, 128]}
- tensor: {layout: hwc, dtype: float32}
