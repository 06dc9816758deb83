"""Tell from a file's first bytes which image format it has, or what it is instead."""

import re

from tensorbake.errors import BadSample
from tensorbake.imaging.decoding.request import truncated

HEIF = rb"....ftyp(hei|hev|mif1)"
# Signatures by Pillow's format names. Formats that it hands to other programs (EPS) are left out.
IMAGES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "PPM": rb"P[1-6]\s",
    "AVIF": rb"....ftypavi[fs]",
    "HEIF": HEIF,
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
}
TEXT_START = rb"(?i)(\xef\xbb\xbf)?\s*"
OTHERS = {
    "a Git LFS pointer. Run `git lfs pull`.": rb"version https://git-lfs",
    "a git-annex pointer. Run `git annex get`.": rb"(\.\./|\.git)*/?(\.git/)?annex/objects/",
    "an HTML page": TEXT_START + rb"(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body|!--)",
    "an SVG drawing or other XML": TEXT_START + rb"<(\?xml|svg)",
    "JSON": TEXT_START + rb'[{\[]\s*["{]',
    "a PDF": rb"%PDF",
    "a zip or gzip archive": rb"PK\x03\x04|\x1f\x8b",
    "macOS metadata": rb"\0\x05\x16\x07",
    "a video. Save its frames as images.": rb"....(ftyp|moov)|RIFF....AVI |\x1aE\xdf\xa3",
    "DICOM, which a `python` step with `takes: path` can read": rb".{128}DICM",
    "a numpy array, which a `python` step with `takes: path` can read": rb"\x93NUMPY",
    "JPEG XL, which must be converted first": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a PNG whose line ends were converted as if it were text": rb"\x89PNG[\r\n]+\x1a",
    "text": rb"[\t\n\r -~]+\Z",
}


def identify(data: bytes) -> str:
    """The format of anything but a JPEG. Raises BadSample."""
    if not data:
        raise BadSample("empty: the file has no bytes")
    head = data[:512]
    for kind, signature in IMAGES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    if b"\xff\xd8".startswith(data) or b"\x89PNG\r\n\x1a".startswith(data):
        raise truncated(data)
    if not data.strip(b"\0"):
        raise BadSample(f"empty: all its {len(data):,} bytes are zero")
    for description, signature in OTHERS.items():
        if re.match(signature, head, re.DOTALL):
            raise BadSample(f"not an image: looks like {description}")
    raise BadSample(f"not an image: no known format starts with {head[:8].hex(' ')}")
