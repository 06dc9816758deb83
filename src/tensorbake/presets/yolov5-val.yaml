# YOLOv5 validation with square batches (rect=False)
# Rounding up sometimes gives a side of 641, which its letterbox then resizes again.
- decode: {library: opencv, exif: apply, color: rgb}
- resize:
    fit: {height: 640, width: 640}
    filter: opencv-area
    enlarge: opencv-linear
    rounding: ceil
    overshoot: true
- resize: {fit: {height: 640, width: 640}, filter: opencv-linear, enlarge: false, rounding: half-even}
- pad: {height: 640, width: 640, align: center, value: 114}
- normalize: {like: torchvision, mean: [0, 0, 0], std: [1, 1, 1]}
- tensor: {layout: chw, dtype: float32}
