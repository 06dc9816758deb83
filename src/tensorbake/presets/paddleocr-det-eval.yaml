# PaddleOCR's text detection, as PP-OCRv3's config evaluates it; shapes vary by image
- decode: {library: opencv, exif: apply, color: bgr}
- resize_paddle: {limit_side_len: 736, limit_type: min, filter: opencv-linear}
- normalize: {like: paddle, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
- tensor: {layout: chw, dtype: float32}
