# Inception v3 and v4 in timm, from -1 to 1
- decode: {library: pillow, exif: ignore, color: rgb}
- resize: {short_side: 341, filter: pillow-bicubic, rounding: floor}
- crop: {height: 299, width: 299, rounding: half-even}
- normalize: {like: torchvision, mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
- tensor: {layout: chw, dtype: float32}
