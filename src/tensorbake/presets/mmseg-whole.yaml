# MMSegmentation 0.x's whole-image test on ADE20K and VOC; shapes vary by image
- decode: {library: opencv, exif: apply, color: rgb}
- resize: {fit: {long: 2048, short: 512}, filter: opencv-linear, rounding: half-up}
- normalize: {like: mmcv, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
- tensor: {layout: chw, dtype: float32}
