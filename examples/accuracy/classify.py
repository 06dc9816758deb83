"""Count the photographs that an exported file classifies rightly, from their pixels.

python classify.py served.onnx FOLDER    # FOLDER has a folder for each ImageNet class, by wnid
"""

import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

classes = sorted(files("tensorbake").joinpath("datasets/imagenet/wnids.txt").read_text().split())
session, paths = onnxruntime.InferenceSession(sys.argv[1]), sorted(Path(sys.argv[2]).glob("*/*"))
right = 0
for path in paths:
    scores, *_ = session.run(None, {"image": np.asarray(Image.open(path).convert("RGB"))})
    right += classes[scores.argmax()] == path.parent.name
print(f"{right} of {len(paths)}")
