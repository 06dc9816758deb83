# facebook/detr-resnet-50 on COCO. The manual's guide "Other tasks" has the commands.
targets:
  detr:
    dataset: coco
    split: val
    format: npy
    naming: stem
    recipe:
      - decode: {library: pillow, exif: ignore, color: rgb}
      - resize_detr: {short_side: 800, max_long_side: 1333, filter: pillow-bilinear}
      - normalize: {like: torchvision, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - pad: {height: 1333, width: 1333, align: top-left}
      - tensor: {layout: chw, dtype: float32}
    tensors:
      pixel_mask: {derive: valid_mask, dtype: int64}

evaluations:
  detr_map:
    target: detr
    runner: {onnx: detr.onnx}
    task: detection
    decoder: detr
    class_ids: category # DETR's classes are COCO's own ids, with their gaps
