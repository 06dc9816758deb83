# Every config key, dataset kind, step and format of version 1, with what that release built.
output_dir: built
cache_dir: cache
on_error: skip
shard_size: 4
check_disk: false
parity_samples: 2
limits: {max_pixels: 1000000, max_member_mb: 8, max_text_mb: 2, max_archive_depth: 3}
pets: data/pets.tar

datasets:
  pets: {kind: folder, loose_images: skip}
  imagenet: {path: data/val, labels: data/val_label.txt}
  coco: {path: data/val2017.zip, annotations: data/instances.json}
  ocr: {path: data/words, annotations: label.txt}
  arrays: {path: data/rows, scale: 255, num_classes: 4, demo: integers}

recipes:
  classify:
    - decode: {library: pillow, exif: ignore, color: rgb}
    - resize: {short_side: 10, filter: pillow-bicubic, rounding: floor}
    - crop: {height: 8, width: 8, rounding: half-even}
    - normalize: {like: torchvision, mean: [0.5, 0.4, 0.3], std: [0.2, 0.3, 0.4]}
    - tensor: {layout: chw, dtype: float32}
  detect:
    - decode: {library: opencv, exif: apply, color: bgr}
    - resize: {fit: {height: 8, width: 12}, filter: pillow-box, enlarge: pillow-nearest, rounding: ceil, overshoot: true}
    - normalize: {like: mmcv, mean: [103.53, 116.28, 123.675], std: 57.375}
    - pad: {height: 9, width: 13, align: center, value: 0.5}
    - tensor: {layout: chw, dtype: float16}
  read:
    - decode: {library: pillow, exif: ignore, color: gray}
    - resize_height: {height: 6, min_width: 4, max_width: 12, width_divisor: 2, like: mmocr-1, filter: torch-bilinear}
    - pad: {width: 12, align: top-left}
    - normalize: {like: numpy, precision: float64, mean: 127.5, std: 127.5}
    - tensor: {layout: hwc, dtype: int8, scale: 0.01, zero_point: 3}
  raw:
    - decode: {library: pillow, exif: apply}
    - resize_detr: {short_side: 16, max_long_side: 20, filter: pillow-lanczos}
    - resize_short: {side: 12, multiple: 2, filter: pillow-hamming}
    - crop: {fraction: 0.9, rounding: half-up}
    - resize: {fit: {long: 9, short: 6}, filter: pillow-bilinear, enlarge: false, rounding: half-even}
    - pad: {multiple: 4, align: center, value: [1, 2, 3]}
    - tensor: {layout: hwc, dtype: uint8}
  pack:
    - decode: {library: pillow, exif: ignore}
    - resize: {exact: {height: 8, width: 8}, filter: pillow-bilinear}
    - jpeg: {quality: 90}

targets:
  imagenet_val_bin: {recipe: classify, batch_size: 2, tail: repeat, label_order: devkit, label_offset: 1}
  coco_val_bin: {recipe: detect, order: name}
  mmocr_test_bin: {recipe: read, naming: name, subset: {list: data/chosen.txt}, order: list}
  imagenet_convnet: {dataset: pets, recipe: pack, label_order: sorted, batch_size: 4, sub_batch_size: 2, seed: 3}
  arrays_ofrecord: {parts: 2}
  calibration: {dataset: pets, recipe: classify, format: npy, batch_size: all, subset: {count: 4, seed: 1}}
  dropping: {dataset: pets, recipe: classify, format: npy, batch_size: 2, tail: drop, subset: {first: 5}}
  on_chip:
    dataset: pets
    recipe: raw
    format: bin
    naming: prefix
    aipp: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], crop: {height: 6, width: 6}}
  records: {dataset: pets, recipe: pack, format: ofrecord}
