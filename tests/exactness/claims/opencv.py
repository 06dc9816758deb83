"""Decoding, and the `opencv-` filters whose bytes do not move. Record it with OpenCV 4."""

import cv2
import numpy as np
from exactness.pillow_claims import FILES
from exactness.support import BYTES, Claim

NEEDS = {"cv2": "4."}
ALSO_WITHOUT_C = True


def decode_step(exif="ignore", color="bgr"):
    return {"decode": {"library": "opencv", "exif": exif, "color": color}}


def decoder(exif="ignore", color="bgr"):
    flags = cv2.IMREAD_GRAYSCALE if color == "gray" else cv2.IMREAD_COLOR
    flags |= cv2.IMREAD_IGNORE_ORIENTATION if exif == "ignore" else 0
    return lambda data: np.atleast_3d(cv2.imdecode(np.frombuffer(data, np.uint8), flags))


def resizer(height, width, kernel):
    how = getattr(cv2, f"INTER_{kernel.upper()}")
    return lambda data: cv2.resize(decoder()(data), (width, height), interpolation=how)


def claims():
    for exif in "ignore", "apply":
        for color in "bgr", "gray":
            steps = [decode_step(exif, color), BYTES]
            yield Claim(f"decode {color}, {exif} EXIF", steps, decoder(exif, color), FILES)
    for kernel in "nearest", "linear", "area":
        for height, width in (24, 32), (9, 11), (150, 60):
            resize = {"exact": {"height": height, "width": width}, "filter": f"opencv-{kernel}"}
            steps = [decode_step(), {"resize": resize}, BYTES]
            yield Claim(f"{kernel} to {height} by {width}", steps, resizer(height, width, kernel))
