# timm's resnet18.a1_in1k, and its int8 form beside it.
# export_timm.py makes float.onnx, and quantise.py makes int8.onnx from the target `calibration`.
recipes:
  resnet18: # as `tensorbake import timm:resnet18.a1_in1k` prints it
    - decode: {library: pillow, exif: ignore, color: rgb}
    - resize: {short_side: 235, filter: pillow-bicubic, rounding: floor}
    - crop: {height: 224, width: 224, rounding: half-even}
    - normalize: {like: torchvision, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    - tensor: {layout: chw, dtype: float32}

targets:
  imagenet_val_bin: {recipe: resnet18}
  calibration: {dataset: imagenet, split: val, recipe: resnet18, format: npy, batch_size: all, subset: {count: 32}}
  held_out: {dataset: imagenet, split: val, recipe: resnet18, format: bin, subset: {exclude: calibration}}

evaluations:
  fp32:
    target: imagenet_val_bin
    runner: {onnx: float.onnx}
  int8:
    target: held_out
    runner: {onnx: int8.onnx}
    require: {top1: 0.7}
