# PASCAL VOC's masks: classes 0 to 20, with 255 for what is not scored
- decode: {library: pillow, exif: ignore, color: index}
- tensor: {layout: hw, dtype: uint8}
