# MMSegmentation 0.x's sliding test on Cityscapes, with a sample for each tile
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {fit: {long: 2049, short: 1025}, filter: opencv-linear, rounding: half-up}
- normalize: {like: mmcv, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
- tiles: {height: 769, width: 769, stride: 513}
- tensor: {layout: chw, dtype: float32}
