# PaddleOCR's text recognition up to PP-OCRv2; a long line gives a wider tensor
- decode: {library: opencv, exif: apply, color: bgr}
- resize_height: {like: paddle, height: 32, min_width: 320, filter: opencv-linear}
- normalize: {like: torchvision, mean: 0.5, std: 0.5}
- tensor: {layout: chw, dtype: float32}
