# CLIP through torchvision, as OpenAI's package does it: the crop rounds otherwise
# That package converts to RGB last, so CMYK, palette and alpha images differ.
- decode: {library: pillow, exif: ignore, color: rgb}
- resize: {short_side: 224, filter: pillow-bicubic, rounding: floor}
- crop: {height: 224, width: 224, rounding: half-even}
- normalize:
    like: torchvision
    mean: [0.48145466, 0.4578275, 0.40821073]
    std: [0.26862954, 0.26130258, 0.27577711]
- tensor: {layout: chw, dtype: float32}
