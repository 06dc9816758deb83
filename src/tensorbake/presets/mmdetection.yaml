# MMDetection 2's default COCO test pipeline; shapes vary by image
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {fit: {long: 1333, short: 800}, filter: opencv-linear, rounding: half-up}
- normalize: {like: mmcv, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
- pad: {multiple: 32, align: top-left, value: 0}
- tensor: {layout: chw, dtype: float32}
