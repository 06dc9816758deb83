# Version 3 of the bookkeeping, whose receipts hold the manifest's lines.
output_dir: built
cache_dir: cache

datasets:
  listed: {kind: table, path: data/pets.csv, image: file, label: animal, text: caption}

targets:
  tiled:
    dataset: listed
    format: npy
    batch_size: 4
    recipe:
      - decode: {library: pillow, exif: ignore, color: gray}
      - tiles: {height: 8, width: 8, stride: 6}
      - python: {function: "steps.py:corner", args: {side: 3}}
    tensors:
      label: {derive: label}
