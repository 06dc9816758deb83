# TransPose's test on COCO's annotated boxes
# For the boxes of a detector, add `clip: false`.
- decode: {library: opencv, exif: ignore, color: rgb}
- warp_box: {like: transpose, height: 256, width: 192}
- normalize: {like: torchvision, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
- tensor: {layout: chw, dtype: float32}
