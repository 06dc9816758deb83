# Images that are large enough to be compressed in the cache, with three channels and with one.
output_dir: built
cache_dir: cache

datasets:
  scenes: {kind: folder, path: data}

targets:
  color:
    dataset: scenes
    format: npy
    recipe:
      - decode: {library: pillow, exif: ignore, color: rgb}
      - tensor: {layout: hwc, dtype: uint8}
  gray:
    dataset: scenes
    format: npy
    recipe:
      - decode: {library: pillow, exif: ignore, color: gray}
      - tensor: {layout: hwc, dtype: uint8}
