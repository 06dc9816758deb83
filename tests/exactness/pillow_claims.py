"""The claims that Pillow 12 and 13 share."""

import io

import numpy as np
from exactness.support import BYTES, DECODE, HERE, SMALL, Claim, opened
from PIL import Image, ImageOps

KERNELS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")
FILES = sorted(path.name for path in (HERE / "files").iterdir())
# For a result of 30 by 40, these lie on both sides of the edge of Pillow 13's rule.
AT_THE_EDGE = [(49, 50), (50, 50), (51, 50), (30, 20), (31, 20), (31, 40), (29, 10)]


def pillow_claims(passes):
    for kernel in KERNELS:
        for height, width in (30, 40), (150, 131):
            exact = {"height": height, "width": width}
            resize = {"exact": exact, "filter": f"pillow-{kernel}", "passes": passes}
            yield Claim(
                f"{kernel} to {height} by {width}",
                [DECODE, {"resize": resize}, BYTES],
                resizer(height, width, kernel),
                SMALL + AT_THE_EDGE,
            )
    for exif in "ignore", "apply":
        for color, mode in ("rgb", "RGB"), ("gray", "L"):
            step = {"decode": {"library": "pillow", "exif": exif, "color": color}}
            yield Claim(f"decode {color}, {exif} EXIF", [step, BYTES], decoder(exif, mode), FILES)


def decoder(exif, mode):
    def decode(data):
        image = Image.open(io.BytesIO(data))
        image = ImageOps.exif_transpose(image) if exif == "apply" else image
        return np.atleast_3d(image.convert(mode))

    return decode


def resizer(height, width, kernel):
    return lambda data: opened(data).resize((width, height), Image.Resampling[kernel.upper()])
