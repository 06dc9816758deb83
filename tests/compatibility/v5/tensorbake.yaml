# An evaluation whose model gives its input back, with its outputs in the cache.
output_dir: built
cache_dir: cache

datasets:
  colors: {kind: folder, path: data}

targets:
  t:
    dataset: colors
    format: npy
    recipe:
      - decode: {library: pillow, exif: ignore, color: rgb}
      - tensor: {layout: chw, dtype: float32}

evaluations:
  copied:
    target: t
    runner: {command: "cp {inputs}/* {outputs}", depends: model.txt}
