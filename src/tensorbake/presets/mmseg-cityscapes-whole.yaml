# MMSegmentation 0.x's whole-image test on Cityscapes
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {fit: {long: 2048, short: 1024}, filter: opencv-linear, rounding: half-up}
- normalize: {like: mmcv, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
- tensor: {layout: chw, dtype: float32}
