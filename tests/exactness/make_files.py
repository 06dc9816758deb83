"""Write the images in files/. They are kept, as an encoder's bytes change with its version.

After running it, record the topics `pillow12`, `pillow13`, `opencv`, `mmocr0` and `mmocr1` again.
"""

import numpy as np
from exactness.support import HERE, pixels
from PIL import Image


def main():
    colors = pixels(19, 26)
    image, turned = Image.fromarray(colors), Image.Exif()
    turned[0x112] = 6
    files = {
        "420.jpg": (image, {}),
        "422.jpg": (image, {"subsampling": 1}),
        "444.jpg": (image, {"subsampling": 0}),
        "progressive.jpg": (image, {"progressive": True}),
        "grey.jpg": (image.convert("L"), {}),
        "cmyk.jpg": (image.convert("CMYK"), {}),
        "turned.jpg": (image, {"exif": turned}),
        "turned.png": (image, {"exif": turned}),
        "palette.png": (image.quantize(16), {}),
        "alpha.png": (Image.fromarray(np.dstack([colors, colors[::-1, :, 0]])), {}),
        "16-bit.png": (Image.fromarray(colors[..., 0].astype(np.uint16) * 3), {}),
    }
    for name, (picture, options) in files.items():
        picture.save(HERE / "files" / name, **options)


if __name__ == "__main__":
    main()
