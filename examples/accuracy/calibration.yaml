# Merge this over the config that `tensorbake init` wrote, whose recipe is named `model`.
targets:
  calibration: {dataset: imagenet, split: val, recipe: model, format: npy, batch_size: all, subset: {count: 32}}
  held_out: {dataset: imagenet, split: val, recipe: model, format: bin, subset: {exclude: calibration}}
