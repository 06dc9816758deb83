# Sliding tiles of each image, and the same tiles of its mask as training ids.
datasets:
  streets:
    kind: folder
    path: data/streets
    include: "images/*.png"
    classes: none
    partners:
      ids: {replace: {images/: masks/}}
targets:
  segmentation:
    dataset: streets
    format: npy
    naming: "{stem}_{top}_{left}"
    recipe:
      - decode: {library: opencv, exif: apply, color: rgb}
      - resize: {short_side: 256, filter: opencv-linear, rounding: half-up}
      - normalize: {like: mmcv, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
      - tiles: {height: 256, width: 256, stride: 192}
      - tensor: {layout: chw, dtype: float32}
    tensors:
      mask:
        source: ids
        recipe:
          - decode: {library: pillow, exif: ignore, color: index}
          - resize: {short_side: 256, filter: opencv-nearest, rounding: half-up}
          - remap: {values: {7: 0, 23: 10, 24: 11}, default: 255}
          - tiles: {height: 256, width: 256, stride: 192}
          - tensor: {layout: hw, dtype: int64}
