# YOLOv5 and v8 letterbox for prediction, at a fixed 640 by 640
# For the smallest rectangle (`auto`), pad to `multiple: 32`.
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {fit: {height: 640, width: 640}, filter: opencv-linear, rounding: half-even}
- pad: {height: 640, width: 640, align: center, value: 114}
- normalize: {like: torchvision, mean: [0, 0, 0], std: [1, 1, 1]}
- tensor: {layout: chw, dtype: float32}
