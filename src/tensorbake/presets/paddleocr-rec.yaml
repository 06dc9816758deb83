# PaddleOCR's text recognition from PP-OCRv3 on; a long line gives a wider tensor
# For one shape, set max_width too.
- decode: {library: opencv, exif: apply, color: bgr}
- resize_height: {like: paddle, height: 48, min_width: 320, filter: opencv-linear}
- normalize: {like: torchvision, mean: 0.5, std: 0.5}
- tensor: {layout: chw, dtype: float32}
