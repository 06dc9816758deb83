# YOLOv8 validation with square batches (rect=False)
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {fit: {height: 640, width: 640}, filter: opencv-linear, rounding: ceil}
- pad: {height: 640, width: 640, align: center, value: 114}
- normalize: {like: torchvision, mean: [0, 0, 0], std: [1, 1, 1]}
- tensor: {layout: chw, dtype: float32}
