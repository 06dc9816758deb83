# A step of your own between the built-in ones. Editing own_steps.py rebuilds the target.
datasets:
  shapes: {kind: folder, path: data/shapes}
targets:
  own-function:
    dataset: shapes
    format: npy
    batch_size: all
    recipe:
      - decode: {library: opencv, exif: apply, color: gray}
      - python: {function: "own_steps.py:equalise", args: {clip: 3.0}}
      - resize: {exact: {height: 128, width: 128}, filter: opencv-area}
      - normalize: {like: torchvision, mean: 0.5, std: 0.5}
      - tensor: {layout: chw, dtype: float32}
