# MLPerf Inference's RetinaNet on Open Images
# It resizes floats, whose last bits depend on OpenCV's version and on the processor.
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {exact: {height: 800, width: 800}, filter: opencv-linear, precision: float32}
- normalize: {like: torchvision, mean: [0, 0, 0], std: [1, 1, 1]}
- tensor: {layout: chw, dtype: float32}
