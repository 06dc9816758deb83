# Caffe's ImageNet data layer in BGR, with GoogLeNet's means
- decode: {library: opencv, exif: apply, color: bgr}
- resize: {exact: {height: 256, width: 256}, filter: opencv-linear}
- crop: {height: 224, width: 224, rounding: floor}
- normalize: {like: caffe, mean: [104, 117, 123], std: [1, 1, 1]}
- tensor: {layout: chw, dtype: float32}
