# The stored formats that came with version 2 of the cached pixels and the bookkeeping.
output_dir: built
cache_dir: cache
limits: {max_annotation_mb: 1, max_rows: 100, max_inflation: 50}

datasets:
  packed: {kind: folder, path: data/pets.tar.gz}
  listed:
    kind: table
    path: data/pets.csv
    image: file
    label: animal
    text: caption
    partners: {ids: {replace: {images/: masks/}}}

recipes:
  lossless:
    - decode: {library: pillow, exif: ignore, color: rgb}
    - resize: {scale: 0.5, filter: pillow-bilinear, rounding: floor, passes: pillow-13}
    - png: {}

targets:
  tiled:
    dataset: listed
    format: npy
    naming: "{class}/{stem}_{tile}"
    batch_axis: true
    lists: [{file: texts.txt, line: "{file} {text}"}]
    recipe:
      - decode: {library: pillow, exif: ignore, color: rgb}
      - flip: {axis: horizontal}
      - tiles: {height: 8, width: 8, stride: 6}
      - tensor: {layout: chw, dtype: bfloat16}
    tensors:
      mask:
        source: ids
        recipe:
          - decode: {library: pillow, exif: ignore, color: index}
          - remap: {values: {7: 0, 8: 1}, default: -1}
          - flip: {axis: horizontal}
          - tiles: {height: 8, width: 8, stride: 6}
          - tensor: {layout: hw, dtype: int16}
      valid: {derive: valid_mask, dtype: bool}
  own:
    dataset: packed
    format: bin
    batch_size: 2
    seed: 1
    recipe:
      - decode: {library: pillow, exif: ignore, color: gray}
      - python: {function: "steps.py:corner", args: {side: 3}}
    tensors:
      label: {derive: label}
  shards: {dataset: listed, recipe: lossless, format: webdataset, samples_per_shard: 2}
  records: {dataset: listed, recipe: lossless, format: tfrecord, parts: 2}
  folders: {dataset: packed, recipe: lossless, format: images}
