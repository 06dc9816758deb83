# Hugging Face's ViT processor, on its Pillow backend
- decode: {library: pillow, exif: ignore, color: rgb}
- resize: {exact: {height: 224, width: 224}, filter: pillow-bilinear}
- normalize: {like: torchvision, mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
- tensor: {layout: chw, dtype: float32}
