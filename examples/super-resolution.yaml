# A quarter-size input, and the original that it is scored against.
datasets:
  photographs: {kind: folder, path: data/streets/images}
targets:
  super-resolution:
    dataset: photographs
    format: npy
    naming: stem
    batch_axis: true
    recipe:
      - decode: {library: pillow, exif: ignore, color: rgb}
      - crop: {multiple: 4, align: top-left}
      - resize: {scale: 0.25, filter: pillow-bicubic, rounding: floor}
      - rescale: {divide: 255, precision: float32}
      - tensor: {layout: chw, dtype: float32}
    tensors:
      original:
        recipe:
          - decode: {library: pillow, exif: ignore, color: rgb}
          - crop: {multiple: 4, align: top-left}
          - tensor: {layout: chw, dtype: uint8}
