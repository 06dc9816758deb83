# The defaults. A --configfile is merged over them key by key; a list is replaced whole.
output_dir: results
cache_dir: .cache/tensorbake # may be shared by projects and people
on_error: fail # or skip

# `path: null` means generated demo data. `--config imagenet=/data/ilsvrc2012` sets a path.
datasets:
  imagenet: {kind: imagenet, path: null}
  coco: {kind: coco, path: null}
  ocr: {kind: ocr, path: null}
  arrays: {kind: arrays, path: null}

recipes:
  smlp:
    - decode: {library: pillow, exif: ignore, color: rgb}
    - resize: {short_side: 256, filter: pillow-bicubic, rounding: floor}
    - crop: {height: 224, width: 224, rounding: half-even}
    - normalize: {like: torchvision, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    - tensor: {layout: chw, dtype: float32}
  solov2:
    - decode: {library: opencv, exif: apply, color: rgb}
    - resize: {fit: {height: 800, width: 1216}, filter: opencv-linear, rounding: floor}
    - normalize: {like: mmcv, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
    - pad: {height: 800, width: 1216, align: center, value: 0}
    - tensor: {layout: chw, dtype: float32}
  satrn:
    - decode: {library: opencv, exif: apply, color: bgr}
    - resize: {exact: {height: 32, width: 100}, filter: opencv-linear}
    - normalize: {like: torchvision, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    - tensor: {layout: chw, dtype: float32}
  convnet:
    - decode: {library: opencv, exif: ignore, color: rgb}
    - resize: {short_side: 256, filter: opencv-area, enlarge: opencv-cubic, rounding: half-up}
    - crop: {height: 256, width: 256, rounding: floor}
    - jpeg: {quality: 95}

targets:
  imagenet_val_bin: {dataset: imagenet, split: val, recipe: smlp, format: bin, naming: batch, batch_size: 1}
  coco_val_bin: {dataset: coco, split: val, recipe: solov2, format: bin, naming: stem, meta: true}
  mmocr_test_bin: {dataset: ocr, split: test, recipe: satrn, format: bin, naming: stem}
  imagenet_convnet: {dataset: imagenet, recipe: convnet, format: convnet, label_order: devkit}
  arrays_ofrecord: {dataset: arrays, format: ofrecord}
