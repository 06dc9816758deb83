# Ascend's ResNet-50: bytes for AIPP, which crops 224 and normalises on the chip
- decode: {library: pillow, exif: ignore, color: rgb}
- resize: {short_side: 256, filter: pillow-bilinear, rounding: floor}
- crop: {height: 256, width: 256, rounding: half-even}
- tensor: {layout: hwc, dtype: uint8}
