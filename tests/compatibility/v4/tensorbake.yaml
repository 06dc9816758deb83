# A function in each place, and pixels whose reads were observed.
output_dir: built
cache_dir: cache

datasets:
  own: {kind: python, path: data, function: "own.py:samples"}

targets:
  own:
    dataset: own
    format: npy
    naming: {function: "own.py:name"}
    lists: [{function: "own.py:write"}]
    recipe:
      - decode: {library: pillow, exif: ignore, color: gray}
      - resize: {size: "own.py:size", filter: pillow-box}
      - python: {function: "own.py:mark", with_sample: true}
