"""An image's size from its header, without decoding it."""

import io
import struct
import warnings

from tensorbake.imaging import Size
from tensorbake.imaging.decoding import markers

# Formats that Pillow hands to outside programs, such as EPS, are left out.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
FRAME = struct.Struct(">BHHB")  # bits, height, width, channels
MAX_PILLOW_PIXELS = 178_956_970


def stored_size(data: bytes) -> Size | None:
    """The size before any EXIF turn, or None if the bytes are no image that Pillow knows."""
    if data[:3] == markers.SIGNATURE and (frame := markers.regular_frame(data)):
        # A plain JPEG's header is parsed here, as Pillow takes ten times as long.
        bits, height, width, channels = FRAME.unpack_from(data, frame)
        if bits == 8 and channels in (1, 3, 4) and 0 < height * width <= MAX_PILLOW_PIXELS:
            return height, width
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(io.BytesIO(data), formats=FORMATS) as image:
                return image.height, image.width
    except MemoryError:
        raise
    except Exception:  # Pillow's plugins raise nearly any exception type on bad data.
        return None
