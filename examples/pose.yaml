# One sample for each person's box, and its mirror image for the flip test.
datasets:
  people: {kind: coco, path: data/coco, annotations: data/coco.json, samples: boxes}
targets:
  pose:
    dataset: people
    recipe: hrnet-pose
    format: bin
    naming: "{id}"
    tensors:
      mirrored:
        recipe:
          - decode: {library: opencv, exif: ignore, color: rgb}
          - warp_box: {like: hrnet, height: 256, width: 192}
          - flip: {axis: horizontal}
          - normalize: {like: torchvision, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
          - tensor: {layout: chw, dtype: float32}
