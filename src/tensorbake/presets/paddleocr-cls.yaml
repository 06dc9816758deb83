# PaddleOCR's classifier of a line's direction
- decode: {library: opencv, exif: apply, color: bgr}
- resize_height: {like: paddle, height: 48, max_width: 192, filter: opencv-linear}
- normalize: {like: torchvision, mean: 0.5, std: 0.5}
- tensor: {layout: chw, dtype: float32}
