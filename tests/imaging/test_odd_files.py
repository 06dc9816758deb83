"""Files that are nearly whole, or that only one library reads; masks; orientations; salts."""

import os
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from pictures import assert_same, encode, noise, opened, scene
from PIL import Image, PngImagePlugin

from tensorbake.errors import BadSample
from tensorbake.imaging import decoding
from tensorbake.imaging.decoding.exif import upright
from tensorbake.support import versions
from tensorbake.support.limits import Limits

PIXELS = scene(64, 96)
IMAGE = Image.fromarray(PIXELS)
JPEG, PNG = encode(PIXELS, "JPEG"), encode(PIXELS)
RESTARTS = encode(PIXELS, "JPEG", restart_marker_blocks=1)
PROGRESSIVE = encode(PIXELS, "JPEG", progressive=True)
MASK = (noise(12, 9, 1) % 5)[..., 0]
libraries = pytest.mark.parametrize("library", ["pillow", "opencv"])


def decode(data, library="pillow", color="rgb", exif=False, **limits):
    request = decoding.DecodeRequest(library, color, exif, Limits(**limits), [])
    return decoding.decode(data, request), request.warnings


def inserted(data, before, extra):
    place = data.index(before)
    return data[:place] + extra + data[place:]


def with_phone_header(data):
    """Some phones write 0 for the last coefficient of the scan."""
    end = data.index(b"\xff\xda") + 14
    return data[: end - 2] + b"\0" + data[end - 1 :]


HARMLESS = {
    "phone header": with_phone_header,
    "stray in header": lambda data: inserted(data, b"\xff\xdb", b"\1\2"),
    "odd jfif version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "odd adobe transform": lambda data: data[:2] + b"\xff\xee\0\x0eAdobe\0d\0\0\0\0\7" + data[20:],
    "stray in scan": lambda data: inserted(data, b"\xff\xd0", bytes(range(1, 30))),
}


@libraries
@pytest.mark.parametrize("fault", HARMLESS)
def test_a_harmless_complaint_hides_no_damage(library, fault):
    assert_same(decode(HARMLESS[fault](RESTARTS), library)[0], opened(RESTARTS))
    marks = [i for i in range(len(RESTARTS)) if RESTARTS[i : i + 2] in _RESTART_MARKERS]
    losses = [
        (marks[3], marks[4]),
        (marks[3], marks[11]),  # The numbers of the restarts stay in order.
        (marks[5] + 9, marks[6]),
        (marks[-2], -2),
        (marks[-1] + 9, -2),
    ]
    for start, stop in losses:
        with pytest.raises(BadSample, match=r"damaged|truncated"):
            decode(HARMLESS[fault](RESTARTS[:start] + RESTARTS[stop:]), library)


_RESTART_MARKERS = [bytes((0xFF, 0xD0 + n)) for n in range(8)]


def white_pages():
    """With optimised tables, white paper is coded as zeros."""
    for seed in range(40):
        page = np.full((960, 160), 255, np.uint8)
        page[:8, :16] = noise(8, 16, 1, seed)[..., 0]
        yield encode(np.dstack([page] * 3), "JPEG", optimize=True, quality=30)


@libraries
def test_a_white_page_is_not_taken_for_a_hole(library):
    pages = [page for page in white_pages() if page.endswith(bytes(40) + b"\xff\xd9")]
    assert pages
    for page in pages:
        for fault in "phone header", "stray in header", "odd jfif version":
            assert_same(decode(HARMLESS[fault](page), library)[0], opened(page))
        assert_same(decode(page[:-2], "opencv")[0], opened(page))
        with pytest.raises(BadSample, match="truncated"):
            decode(page[:-20], library)


@pytest.mark.parametrize("whole", [JPEG, RESTARTS, PROGRESSIVE, with_phone_header(JPEG)], ids=len)
def test_a_jpeg_without_its_end_marker(whole, tmp_path):
    for library, tail in ("opencv", b""), ("opencv", b"\xff"), ("opencv", bytes(512)):
        (tmp_path / "a.jpg").write_bytes(whole[:-2] + tail)
        pixels, warnings = decode(whole[:-2] + tail, library, "bgr")
        assert_same(pixels, cv2.imread(str(tmp_path / "a.jpg")))
        assert_same(pixels[..., ::-1], opened(whole))
        assert "no JPEG end marker" in warnings[0]


def test_pillow_decides_whether_it_needs_the_end_marker():
    pixels, warnings = decode(JPEG[:-2] + bytes(512))
    assert_same(pixels, opened(JPEG))
    assert "no JPEG end marker" in warnings[0]
    with pytest.raises(OSError, match="truncated"):
        opened(PROGRESSIVE[:-2])
    with pytest.raises(BadSample, match="`library: opencv` reads it"):
        decode(PROGRESSIVE[:-2])


@libraries
def test_a_jpeg_that_lacks_more_than_its_end_marker_is_refused(library):
    cuts = [data[:-lost] for data in (JPEG, RESTARTS) for lost in range(3, 90)]
    cuts += [PROGRESSIVE[:i] for i in range(len(PROGRESSIVE)) if PROGRESSIVE[i:][:2] == b"\xff\xc4"]
    for cut in cuts:
        for tail in b"", bytes(len(JPEG) - len(cut) if len(cut) < len(JPEG) else 9), bytes(999):
            with pytest.raises(BadSample, match="truncated"):
                decode(cut + tail, library)


def test_a_png_without_its_end_chunk():
    for data in PNG[:-12], PNG[:-3], PNG[:-12] + bytes(100):
        pixels, warnings = decode(data)
        assert_same(pixels, PIXELS)
        assert "no PNG end chunk" in warnings[0]
    with pytest.raises(BadSample, match="OpenCV cannot read this PNG"):
        decode(PNG[:-12], "opencv")


@libraries
def test_a_png_cut_between_its_chunks_is_refused(library):
    data = encode(noise(200, 200))
    with pytest.raises(BadSample, match="truncated"):
        decode(data[: data.rindex(b"IDAT") - 4], library)


def signed_tiff():
    return cv2.imencode(".tif", PIXELS.astype(np.int16) * 100)[1].tobytes()


def bmp_with_odd_masks():
    header = struct.pack("<IiiHHIIiiII", 40, 4, 2, 1, 32, 3, 32, 0, 0, 0, 0)
    masks = struct.pack("<III", 0xFF, 0xFF00, 0xFF0000)
    return b"BM" + struct.pack("<III", 98, 0, 66) + header + masks + bytes(range(32))


@pytest.mark.parametrize("data", [signed_tiff(), bmp_with_odd_masks()], ids=["TIFF", "BMP"])
def test_a_variety_that_only_opencv_reads(data):
    theirs = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    assert_same(decode(data, "opencv", "bgr")[0], theirs)
    with pytest.raises(BadSample, match=r"^unsupported .*`library: opencv`"):
        decode(data, "pillow")
    with pytest.raises(BadSample, match=r"`limits\.max_pixels`"):
        decode(data, "opencv", max_pixels=7)
    with pytest.raises(BadSample):
        decode(data[: len(data) * 3 // 4], "opencv")


def test_damage_in_a_tiff_that_only_opencv_reads():
    data = signed_tiff()
    with pytest.raises(BadSample, match="damaged"):
        decode(data[:3000] + b"\xff" * 2000 + data[5000:], "opencv")


@pytest.mark.parametrize("cover", [False, True])
def test_an_animated_png_gives_what_imread_gives(cover, tmp_path):
    frames = [Image.fromarray(scene(16, 16, seed)) for seed in range(3)]
    frames[0].save(tmp_path / "a.png", save_all=True, append_images=frames[1:], default_image=cover)
    data = (tmp_path / "a.png").read_bytes()
    pixels, warnings = decode(data, "opencv", "bgr")
    assert_same(pixels, cv2.imread(str(tmp_path / "a.png")))
    assert_same(decode(data)[0], frames[0])
    assert "animated" in warnings[0]


def with_palette(indices):
    image = Image.fromarray(indices)
    image.putpalette(noise(256, 1).tobytes())
    return image


def grey_png(bits, row, width):
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", width, 1, bits, 0, 0, 0, 0)),
        (b"IDAT", zlib.compress(b"\0" + row)),
        (b"IEND", b""),
    ]
    return PNG[:8] + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    )


WIDE = MASK.astype(np.uint16) * 9001
MASKS = {
    **{kind: (encode(with_palette(MASK), kind), MASK) for kind in ("PNG", "BMP", "TIFF")},
    "GIF": (encode(with_palette(MASK), "GIF", optimize=False), MASK),
    "4-bit palette": (encode(with_palette(MASK), bits=4, transparency=0), MASK),
    **{f"grey {kind}": (encode(MASK, kind), MASK) for kind in ("PNG", "BMP", "TIFF", "PPM")},
    **{f"16-bit {kind}": (encode(WIDE, kind), WIDE) for kind in ("PNG", "TIFF", "PPM")},
    "32-bit": (encode(WIDE.astype(np.int32), "TIFF"), WIDE),
    "alpha": (encode(np.dstack([MASK, MASK + 9])), MASK),
    "1-bit": (encode(MASK > 2), (MASK > 2).astype(np.uint8)),
    "4-bit grey": (grey_png(4, b"\x1f\x70", 3), np.uint8([[1, 15, 7]])),
    "PGM up to 20": (b"P5 3 1 20 \0\7\x14", np.uint8([[0, 7, 20]])),
    "PGM up to 999": (b"P2 3 1 999 0 7 998\n", np.uint16([[0, 7, 998]])),
    "JPEG": (encode(np.full((8, 8), 7, np.uint8), "JPEG", quality=100), np.full((8, 8), 7, "u1")),
}


@libraries
@pytest.mark.parametrize("name", MASKS)
def test_indices_are_the_stored_numbers(name, library):
    data, numbers = MASKS[name]
    pixels, warnings = decode(data, library, "index")
    assert_same(pixels, numbers[..., None])
    assert not warnings


@libraries
def test_indices_of_other_images_are_refused(library):
    for data in PNG, JPEG, with_phone_header(JPEG), encode(IMAGE.convert("CMYK"), "JPEG"):
        with pytest.raises(BadSample, match="a colour image"):
            decode(data, library, "index")
    for values, cause in (np.float32(MASK), "floats"), (np.int32(MASK) - 1, "from -1 to 3"):
        with pytest.raises(BadSample, match=cause):
            decode(encode(values, "TIFF"), library, "index")


@libraries
@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
def test_a_palette_decoded_as_grey_warns(library, kind):
    [warning] = decode(MASKS[kind][0], library, "gray")[1]
    assert "`color: index`" in warning
    assert not decode(MASKS[kind][0], library, "rgb")[1]
    assert not decode(encode(Image.fromarray(MASK).convert("P"), kind), library, "gray")[1]


def exif_block(value, kind=3):
    return b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, kind, 1, value, 0)


def turned_files(value):
    small = PIXELS[:6, :9]
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="%d"/></x:xmpmeta>' % value
    for kind in "JPEG", "PNG", "WEBP", "AVIF", "TIFF":
        yield encode(small, kind, exif=exif_block(value))
    for kind in "JPEG", "PNG", "WEBP":
        yield encode(small, kind, exif=exif_block(value, kind=4))
        yield encode(small, kind, exif=exif_block(value)[:20])
        yield encode(small, kind, xmp=xmp)
    yield with_phone_header(encode(small, "JPEG", exif=exif_block(value)))
    for key, text in (
        ("XML:com.adobe.xmp", xmp.decode()),
        ("Raw profile type exif", f"\nexif\n{len(exif_block(value))}\n{exif_block(value).hex()}\n"),
    ):
        info = PngImagePlugin.PngInfo()
        info.add_text(key, text, zip=True)
        yield encode(small, pnginfo=info)
    data = encode(small, exif=exif_block(value))
    start, stop = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    yield data[:start] + data[stop:-12] + data[start:stop] + data[-12:]


@libraries
@pytest.mark.parametrize("value", [0, 2, 3, 4, 5, 6, 7, 8, 9])
def test_the_orientation_is_the_one_that_is_applied(library, value):
    found = []
    for data in turned_files(value):
        try:
            stored, shown = (decode(data, library, exif=exif)[0] for exif in (False, True))
        except BadSample as cause:
            assert "OpenCV cannot read this AVIF" in str(cause)
            continue
        found.append(decoding.orientation(data, library))
        assert_same(upright(stored, found[-1]), shown)
    assert found[:2] == [value if 1 <= value <= 8 else 1] * 2


@libraries
def test_indices_are_turned_too(library):
    data = encode(with_palette(MASK), exif=exif_block(6))
    assert_same(decode(data, library, "index", exif=True)[0], np.rot90(MASK, -1)[..., None])


@libraries
def test_the_salt(library, monkeypatch):
    same = [JPEG, RESTARTS, PROGRESSIVE, PNG, encode(PIXELS, "BMP"), encode(PIXELS, "PPM")]
    same += [encode(IMAGE.convert(mode), "JPEG") for mode in ("L", "CMYK")]
    assert {decoding.cache_salt(data, library) for data in same} == {""}
    for name, fault in HARMLESS.items():
        assert decoding.cache_salt(fault(RESTARTS), library) or name == "stray in scan"
    assert decoding.cache_salt(MASKS["PNG"][0], library)
    assert not decoding.cache_salt(MASKS["PNG"][0], library, "rgb")
    animated = encode(IMAGE, save_all=True, append_images=[IMAGE.rotate(9)])
    assert bool(decoding.cache_salt(animated, library)) == (library == "opencv")
    moving = [MASKS["BMP"][0], *(encode(PIXELS, kind) for kind in ("TIFF", "WEBP", "GIF"))]
    before = {decoding.cache_salt(data, library) for data in moving}
    monkeypatch.setattr(versions, "installed", lambda name: "12.1" if name == library else "")
    assert not before & {decoding.cache_salt(data, library) for data in moving}
    for length in range(700):
        assert isinstance(decoding.cache_salt(JPEG[:length], library), str)


def run(script, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True)


def test_the_salt_and_a_plain_orientation_load_no_imaging_library():
    script = f"""
import sys
from tensorbake.imaging.decoding import cache_salt, orientation
for data in {JPEG[:700]!r}, {PNG[:99]!r}:
    cache_salt(data, "opencv"), orientation(data, "opencv")
print({{"numpy", "PIL", "cv2"}} & set(sys.modules))
"""
    assert run(script) == "set()\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_too_little_memory_is_never_a_verdict(tmp_path):
    image = Image.new("RGB", (1500, 1500), (9, 99, 200))
    image.save(tmp_path / "a.jpg", progressive=True)
    image.save(tmp_path / "a.png", compress_level=1)
    image.save(tmp_path / "a.webp", method=0)
    image.save(tmp_path / "a.tif", compression="tiff_lzw", strip_size=1 << 30)
    (tmp_path / "b.jpg").write_bytes(with_phone_header(encode(image, "JPEG")))
    script = """
import os, pathlib, resource, sys
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
import cv2, numpy
from tensorbake.imaging.decoding import DecodeRequest, decode, irregular_jpeg, pillow
from tensorbake.imaging.resample import Resampling, resampler
from tensorbake.support.limits import Limits

pillow.module("Image").init()
small = numpy.zeros((9, 9, 3), "u1")
jobs = [
    lambda data=path.read_bytes(), name=name:
        decode(data, DecodeRequest(name, "rgb", True, Limits(), []))
    for path in pathlib.Path(sys.argv[1]).iterdir() for name in ("pillow", "opencv")
] + [
    lambda name=name: resampler(
        small.shape, small.dtype, Resampling(name, (1500, 1500), 0, 0, (1500, 1500))
    )(small)
    for name in ("opencv-linear", "pillow-bilinear")
]
for job in jobs:
    for spare in range(1, 200, 3):
        if not os.fork():
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), -1))
            try:
                job()
            except Exception as error:
                print("MemoryError" if isinstance(error, MemoryError) else repr(error), flush=True)
                os._exit(1)
            os._exit(0)
        if not os.wait()[1]:
            print("done", flush=True)
            break
"""
    lines = run(script, tmp_path).splitlines()
    assert set(lines) == {"MemoryError", "done"} and lines.count("done") == 12


REPORTED = {
    "jpeg_white_page/phone_header.jpg": "jpeg_white_page/control_whole.jpg",
    "jpeg_white_page/stray_bytes.jpg": "jpeg_white_page/control_whole.jpg",
    "jpeg_no_end_marker/no_end_marker_padded.jpg": "jpeg_no_end_marker/control_whole.jpg",
    "apng_frames/cover.png": "apng_frames/cover.png",
}


@libraries
def test_the_shared_reported_files(shared, library):
    def read(name):
        return (shared / "data/reported" / name).read_bytes()

    for name, control in REPORTED.items():
        assert_same(decode(read(name), library)[0], opened(read(control)))
    with pytest.raises(BadSample, match="instead of RST"):
        decode(read("jpeg_hidden_damage/phone_header_rows_lost.jpg"), library)
    for path in (shared / "data/reported/tiff_opencv_only").iterdir():
        theirs = cv2.imread(str(path))
        if library == "opencv" and theirs is not None:
            assert_same(decode(path.read_bytes(), library, "bgr")[0], theirs)
        else:
            with pytest.raises(BadSample, match=r"^unsupported"):
                decode(path.read_bytes(), library)
