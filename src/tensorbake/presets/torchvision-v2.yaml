# torchvision's IMAGENET1K_V2 weights: ResNet, ResNeXt, MobileNet
- decode: {library: pillow, exif: ignore, color: rgb}
- resize: {short_side: 232, filter: pillow-bilinear, rounding: floor}
- crop: {height: 224, width: 224, rounding: half-even}
- normalize: {like: torchvision, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
- tensor: {layout: chw, dtype: float32}
