"""Other builds of the C library against Pillow, OpenCV and numpy.

The emulated ones need Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user. They
skip without those, unless TENSORBAKE_TEST_KERNELS is set, as `.ci/run` sets it.
"""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from imaging.test_lazy_decoding import (
    SAMPLINGS,
    damaged,
    inside,
    jpeg,
    long_jpeg,
    region_of,
    request,
)
from pictures import noise, opencv_area, pillow_resize, shrinkings

from tensorbake.imaging import decoding, native
from tensorbake.imaging.native import calls, libjpeg
from tensorbake.imaging.native.calls import FILTERS

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
SOURCES = Path(native.__file__).parent
SANITISE = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ARM, QEMU = ["aarch64-linux-gnu-gcc"], ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
HOST = "neon" if platform.machine() == "aarch64" else "avx2"
AREA = -1  # As in check_kernels.c.
BUILDS = {
    "vector, sanitised": (["gcc", *SANITISE], [], HOST),
    "scalar, sanitised": (["gcc", "-DTB_SCALAR", *SANITISE], [], "scalar"),
    "neon": (ARM, QEMU, "neon"),
    "neon, sanitised": ([*ARM, *SANITISE], ["env", "ASAN_OPTIONS=detect_leaks=0", *QEMU], "neon"),
    "x86 without avx2": (["gcc"], ["qemu-x86_64", "-cpu", "Nehalem"], "scalar"),
}


def resizes(random):
    for number in range(600):
        old, new = random.integers(1, random.choice([8, 40, 300], (2, 2)), endpoint=True)
        new = np.where(random.random(2) < 0.1, old, new)
        window = new if number % 2 else random.integers(1, new, endpoint=True)
        top, left = random.integers(0, new - window, endpoint=True)
        pixels, kernel = noise(*old, random.choice([1, 3]), number), random.integers(6)
        height_first = number % 3 == 0
        between = pillow_resize(pixels, new[0], old[1], FILTERS[kernel]) if height_first else pixels
        resized = pillow_resize(between, *new, FILTERS[kernel])
        yield pixels, resized, top, left, window, kernel, height_first
    if platform.machine() == "x86_64":  # Elsewhere OpenCV may round otherwise.
        for pixels, new, top, left, window in shrinkings(300):
            yield pixels, opencv_area(pixels, *new), top, left, window, AREA, False


@pytest.fixture(scope="module")
def cases():
    random, given, expected = np.random.default_rng(0), [], []
    for pixels, resized, top, left, window, kernel, height_first in resizes(random):
        channels, item = pixels.shape[2], random.choice([1, 2, 4])
        tables = np.frombuffer(random.bytes(channels * 256 * item), f"u{item}").reshape(-1, 256)
        header = [*pixels.shape, *resized.shape[:2], top, left, *window, kernel, item, height_first]
        kept = resized[top:, left:][: window[0], : window[1]]
        given += [np.array(header, np.int64), pixels, tables]
        expected += [kept, *(table[kept[..., c]] for c, table in enumerate(tables))]
        expected += [kept, calls.compress(kept)]  # Machines of any kind may share a cache.
        if channels == 3:
            colors = kept.reshape(-1, 3).astype(np.uint64)
            expected += [kept.astype(np.uint32), np.tril(colors.T @ colors)]
    return [b"".join(array.tobytes() for array in arrays) for arrays in (given, expected)]


def compile_check(compiler, main, sources, program):
    files = [Path(__file__).with_name(main), *sources]
    flags = ["-O3", "-std=c11", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{SOURCES}"]
    subprocess.run([*compiler, *flags, *files, "-lm", "-ldl", "-o", program], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
def test_build_equals_the_libraries(build, cases, tmp_path):
    compiler, runner, instructions = BUILDS[build]
    can_emulate = shutil.which(ARM[0]) and shutil.which(QEMU[0])
    if runner and not (can_emulate or os.environ.get("TENSORBAKE_TEST_KERNELS")):
        pytest.skip("qemu-user or the compiler for aarch64 is not installed")
    if "x86" in build and platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 compiler")
    compile_check(compiler, "check_kernels.c", SOURCES.glob("*.c"), tmp_path / "check")
    done = subprocess.run([*runner, tmp_path / "check"], input=cases[0], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, instructions)
    same = done.stdout == cases[1]
    assert same


@pytest.mark.skipif(not libjpeg.available(), reason="no libjpeg decodes regions here")
def test_regions_of_whole_and_cut_jpegs_under_the_sanitisers(tmp_path):
    random, given, expected = np.random.default_rng(0), [], []

    def give(data, size, color, top, left, height, width):
        header = [len(data), *size, libjpeg.COLORS[color], top, left, top + height, left + width]
        given.extend([np.array(header, np.int64).tobytes(), data])

    for number in range(400):
        size, color = random.integers(1, 130, 2).tolist(), random.choice(list(libjpeg.COLORS))
        data = jpeg(*size, random.choice([*SAMPLINGS, "grey"]), number % 3)
        region = region_of(size, random)
        if number % 4:
            expected += [b"\0", inside(decoding.decode(data, request(color)), *region).tobytes()]
        else:  # libjpeg's complaint leaves through `longjmp`.
            data = data[: random.integers(1, len(data) - 2)]
            expected.append(b"\1")
        give(data, size, color, *region)
    for _ in range(30):
        data, size = long_jpeg(random)
        cut = data[: random.integers(8900, len(data) - 2)]
        for faulty in data, cut, cut + b"\xff", *(damaged(data, random) for _ in range(10)):
            give(faulty, size, "rgb", *(region := region_of(size, random)))
            part = libjpeg.decode_region(faulty, size, "rgb", *region)
            expected += [b"\1"] if part is None else [b"\0", inside(part, *region).tobytes()]
    program, sources = tmp_path / "check", [SOURCES / "jpeg_region.c", SOURCES / "huffman.c"]
    compile_check(["gcc", *SANITISE], "check_jpeg_region.c", sources, program)
    command = [program, libjpeg._path(), *(f"jpeg_{name}" for name in libjpeg.FUNCTIONS)]
    done = subprocess.run(command, input=b"".join(given), capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    same = done.stdout == b"".join(expected)
    assert same
