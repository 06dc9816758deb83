# Ascend's UniFormer for pose: MMPose's warp of unclipped boxes, with mmcv's arithmetic
- decode: {library: opencv, exif: apply, color: rgb}
- warp_box: {like: mmpose, height: 256, width: 192}
- normalize:
    like: mmcv
    precision: float64
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.120000000000005, 57.375]
- tensor: {layout: chw, dtype: float32}
