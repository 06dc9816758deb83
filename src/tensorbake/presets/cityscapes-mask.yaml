# Cityscapes' labelIds as its 19 training ids, with 255 for what is not scored
- decode: {library: pillow, exif: ignore, color: index}
- remap:
    values: {7: 0, 8: 1, 11: 2, 12: 3, 13: 4, 17: 5, 19: 6, 20: 7, 21: 8, 22: 9, 23: 10, 24: 11,
             25: 12, 26: 13, 27: 14, 28: 15, 31: 16, 32: 17, 33: 18}
    default: 255
- tensor: {layout: hw, dtype: uint8}
