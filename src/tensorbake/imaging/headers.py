"""An image's size from its header, without decoding it."""

import io
import warnings

from PIL import Image

from tensorbake.imaging import Size

# Formats that Pillow hands to outside programs, such as EPS, are left out.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


def stored_size(data: bytes) -> Size | None:
    """The size before any EXIF turn, or None if the bytes are no image that Pillow knows."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(io.BytesIO(data), formats=FORMATS) as image:
                return image.height, image.width
    except MemoryError:
        raise
    except Exception:  # Pillow's plugins raise nearly every type on bad data.
        return None
