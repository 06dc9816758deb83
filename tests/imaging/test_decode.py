import io
import os
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from pictures import BYTES, assert_same, bake, encode, noise, scene
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

from tensorbake.errors import BadSample

PIXELS = scene(64, 96)
IMAGE = Image.fromarray(PIXELS)
JPEG = encode(PIXELS, "JPEG", quality=90)
PNG = encode(PIXELS)
libraries = pytest.mark.parametrize("library", ["pillow", "opencv"])


def decode(data, library="pillow", exif="ignore", color="rgb", **limits):
    step = {"decode": {"library": library, "exif": exif, "color": color}}
    return bake([step, BYTES], data, **limits)


def by_library(data, library, exif="ignore", color="rgb"):
    if library == "opencv" and not data.startswith(b"GIF"):  # OpenCV 4.10 reads no GIFs.
        flags = (color != "gray") | cv2.IMREAD_IGNORE_ORIENTATION * (exif == "ignore")
        pixels = np.atleast_3d(cv2.imdecode(np.frombuffer(data, np.uint8), flags))[..., ::-1]
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(io.BytesIO(data))
            image = ImageOps.exif_transpose(image) if exif == "apply" else image
            pixels = np.atleast_3d(image.convert("L" if color == "gray" else "RGB"))
    return pixels[..., ::-1] if color == "bgr" else pixels


def orientation(value, order=">", kind=3):
    start = b"MM\0*" if order == ">" else b"II*\0"
    return b"Exif\0\0" + start + struct.pack(order + "IHHHIHHI", 8, 1, 0x112, kind, 1, value, 0, 0)


def with_chunk(kind, body):
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    return PNG[:33] + chunk + PNG[33:]


def with_stray_bytes(data):
    place = data.index(b"\xff\xdb")
    return data[:place] + b"\1\2\3" + data[place:]


def sampled(factor):
    return cv2.imencode(".jpg", PIXELS, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1].tobytes()


XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
READABLE = {
    "baseline": JPEG,
    "odd sides": encode(noise(17, 3), "JPEG"),
    "4:2:2": sampled(0x211111),
    "4:4:0": sampled(0x121111),
    "4:1:1": sampled(0x411111),
    "progressive": encode(PIXELS, "JPEG", progressive=True),
    "restarts": encode(PIXELS, "JPEG", restart_marker_blocks=2),
    "rgb jpeg": encode(PIXELS, "JPEG", keep_rgb=True),
    "grey jpeg": encode(IMAGE.convert("L"), "JPEG"),
    "cmyk": encode(IMAGE.convert("CMYK"), "JPEG"),
    "trailing bytes": JPEG + b"\0\xff\xd8 more",
    "stray in header": with_stray_bytes(JPEG),
    "stray before end": JPEG[:-2] + b"stray bytes here" + JPEG[-2:],
    "zeros before end": JPEG[:-2] + bytes(500) + JPEG[-2:],
    "odd jfif version": JPEG.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "xmp orientation": encode(PIXELS, "JPEG", xmp=XMP),
    "exif cut short": encode(PIXELS, "JPEG", exif=orientation(6)[:20]),
    "exif of another type": encode(PIXELS, "JPEG", exif=orientation(6, "<", kind=4)),
    "png": PNG,
    "png turned": encode(PIXELS, exif=orientation(8)),
    "png with a bad profile": with_chunk(b"iCCP", b"x\0\0" + zlib.compress(b"short")),
    "alpha": encode(noise(9, 9, 4)),
    "palette": encode(IMAGE.quantize(16), transparency=bytes(range(16))),
    "bilevel": encode(IMAGE.convert("1")),
    "16-bit": encode(PIXELS[..., 0].astype(np.uint16) * 257),
    **{kind: encode(PIXELS, kind) for kind in ("BMP", "PPM", "TIFF", "WEBP")},
}


@libraries
@pytest.mark.parametrize("name", READABLE)
def test_pixels_equal_the_librarys_and_nothing_is_printed(name, library, capfd, recwarn):
    opencv_speaks = library == "opencv" and ("before end" in name or "bad profile" in name)
    for color, exif in ("rgb", "ignore"), ("bgr", "apply"), ("gray", "apply"):
        made = decode(READABLE[name], library, exif, color).array
        assert (capfd.readouterr() == ("", "") or opencv_speaks) and not recwarn
        assert_same(made, by_library(READABLE[name], library, exif, color))
        capfd.readouterr()


@libraries
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("value", range(10))
def test_orientations(library, order, value):
    data = encode(PIXELS, "JPEG", exif=orientation(value, order))
    for exif in "apply", "ignore":
        assert_same(decode(data, library, exif).array, by_library(data, library, exif))


def test_warnings():
    assert "clips" in decode(READABLE["16-bit"]).warnings[0]
    assert "stray" in decode(READABLE["stray in header"]).warnings[0]
    assert decode(READABLE["16-bit"], "opencv").warnings == decode(JPEG).warnings == ()


@libraries
@pytest.mark.parametrize(
    "name", ["baseline", "progressive", "restarts", "cmyk", "stray in header", "odd jfif version"]
)
@pytest.mark.parametrize("ending", ["nothing", "zeros", "end marker", "zeros and end marker"])
def test_a_cut_jpeg_is_refused_however_it_ends(library, name, ending, capfd):
    data = READABLE[name]
    tail = bytes(4 * len(data) * ("zeros" in ending)) + b"\xff\xd9" * ("marker" in ending)
    for share in 0.55, 0.7, 0.95:
        with pytest.raises(BadSample, match=r"truncated|damaged"):
            decode(data[: int(len(data) * share)] + tail, library)
    assert capfd.readouterr() == ("", "")


@libraries
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF"])
def test_every_format_cut_anywhere_is_refused(library, kind, capfd):
    data = encode(PIXELS, kind)
    for length in 1, 2, 11, 30, 200, len(data) // 2, len(data) - 40:
        with pytest.raises(BadSample, match="truncated" if length >= 30 else None):
            decode(data[:length], library)
    assert capfd.readouterr() == ("", "")


@libraries
def test_random_damage_gives_pixels_or_a_cause(library):
    random = np.random.default_rng(0)
    for data in [*READABLE.values(), encode(PIXELS, "TIFF", compression="tiff_lzw")]:
        for reach in [60, 700, len(data)] * 4:
            damaged = bytearray(data)
            damaged[random.integers(min(reach, len(data)))] = random.integers(256)
            try:
                made = decode(bytes(damaged), library, "apply", max_pixels=10**6).array
                assert made.shape[2] == 3
            except BadSample as cause:
                assert str(cause)


@libraries
def test_a_changed_byte_in_stored_png_data_is_refused(library):
    data = bytearray(encode(PIXELS, compress_level=0))
    data[5000] ^= 1
    with pytest.raises(BadSample, match="damaged pixel data"):
        decode(bytes(data), library)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (bytes(4096), "bytes are zero"),
        (b"\xef\xbb\xbf\n<!DOCTYPE HTML><title>404</title>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b'{"error": "denied"}', "JSON"),
        (PNG.replace(b"\r\n", b"\n"), "line ends"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n", "not an image"),
    ],
)
def test_other_files_are_named_for_what_they_are(data, cause):
    with pytest.raises(BadSample, match=cause):
        decode(data)


@libraries
@pytest.mark.parametrize("name", ["baseline", "stray in header", "png", "BMP", "TIFF", "WEBP"])
def test_the_pixel_limit(library, name):
    decode(READABLE[name], library, max_pixels=64 * 96)
    with pytest.raises(BadSample, match=r"`limits\.max_pixels`"):
        decode(READABLE[name], library, max_pixels=64 * 96 - 1)


@libraries
def test_the_hosts_settings_of_pillow_decide_nothing(monkeypatch, library, recwarn):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 10)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = with_chunk(b"zTXt", b"note\0\0" + zlib.compress(b"a" * 1_500_000))
    with pytest.raises(BadSample, match=r"`limits\.max_text_mb`"):
        decode(data, library)
    assert_same(decode(data, library, max_text_mb=2).array, PIXELS)
    for name in "TIFF", "WEBP", "cmyk":
        assert decode(READABLE[name], library).array.shape == PIXELS.shape
    with pytest.raises(BadSample, match="truncated"):
        decode(READABLE["BMP"][:-500], library)
    assert not recwarn


@libraries
def test_the_hosts_state_is_untouched_while_decoding(library):
    def state():
        error = os.fstat(2)
        limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
        return error.st_dev, error.st_ino, id(sys.stderr), limits, len(warnings.filters)

    decode(READABLE["TIFF"], library)  # Importing a library may add filters.
    before, seen = state(), set()
    sys.setprofile(lambda *_: seen.add(state()))
    try:
        decode(READABLE["TIFF"], library)
    finally:
        sys.setprofile(None)
    assert seen == {before}


def test_threads_get_the_same_pixels():
    jobs = [(data, library) for data in READABLE.values() for library in ("pillow", "opencv")]
    alone = [decode(*job).array.tobytes() for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: decode(*job).array.tobytes(), jobs * 3)) == alone * 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("filter", ["pillow-bicubic", "opencv-cubic"])
def test_thin_images_need_little_memory(either_path, filter):
    script = f"""
from pictures import *
resize = dict(resize=dict(short_side=256, filter="{filter}", rounding="floor"))
crop = dict(crop=dict(height=256, width=256, rounding="floor"))
for size in (1, 1400), (1400, 1):
    bake([DECODE, resize, crop, BYTES], noise(*size))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert int(subprocess.check_output([sys.executable, "-c", script], env=environment)) < 250_000


@libraries
def test_the_shared_readable_files(shared, library, capfd):
    files = sorted((shared / "data/odd/readable").iterdir())
    assert len(files) == 26
    for path in files:
        for exif in "ignore", "apply":
            made = decode(path.read_bytes(), library, exif).array
            assert capfd.readouterr() == ("", "")
            assert_same(made, by_library(path.read_bytes(), library, exif))
            capfd.readouterr()


@libraries
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty.jpg", "empty"),
        ("html_page.jpg", "HTML page"),
        ("lfs_pointer.jpg", "Git LFS pointer"),
        ("cut_in_header.jpg", "truncated"),
        ("cut_in_half.png", "truncated"),
        ("cut_in_half.jpg", "truncated"),
        ("zero_filled_tail.jpg", "truncated"),
        ("cut_then_end_marker.jpg", "truncated"),
        ("damaged_byte.png", "damaged pixel data"),
        ("long_text_chunk.png", "limits.max_text_mb"),
        ("scan_180_megapixels.png", "limits.max_pixels"),
    ],
)
def test_the_shared_broken_files(shared, library, name, cause):
    with pytest.raises(BadSample, match=cause):
        decode((shared / "data/odd/broken" / name).read_bytes(), library)
