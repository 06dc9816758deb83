# MLPerf Inference's ResNet-50
# Its TensorFlow model takes `layout: hwc`.
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {short_side: 256, filter: opencv-area, rounding: floor}
- crop: {height: 224, width: 224, rounding: floor}
- normalize: {like: numpy, precision: float32, mean: [123.68, 116.78, 103.94], std: [1, 1, 1]}
- tensor: {layout: chw, dtype: float32}
