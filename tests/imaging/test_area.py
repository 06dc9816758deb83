import os
import platform
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import assert_same, noise, opencv_area, opened, resample, shrinkings

from tensorbake.imaging import native
from tensorbake.imaging.native import calls
from tensorbake.imaging.resample import Resampling
from tensorbake.support import versions

needs_library = pytest.mark.skipif(not native.available(), reason="the C library is not built")
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="OpenCV may round otherwise")


def assert_equals_opencv(pixels, size, top=0, left=0, window=None):
    height, width = window or size
    ours = resample(pixels, Resampling("opencv-area", size, top, left, (height, width)))
    assert_same(ours, opencv_area(pixels.copy(), *size)[top:, left:][:height, :width])


@needs_library
@needs_x86
def test_the_library_equals_opencv():
    for pixels, size, top, left, window in shrinkings(1000):
        expected = opencv_area(pixels, *size)[top:, left:][: window[0], : window[1]]
        assert_same(calls.shrink_area(pixels, size, top, left, window), expected)


def test_photographs(either_path, photographs):
    for data in photographs:
        pixels = np.asarray(opened(data))
        height, width = (round(side * 256 / min(pixels.shape[:2])) for side in pixels.shape[:2])
        top, left = (height - 256) // 2, (width - 256) // 2
        assert_equals_opencv(pixels, (height, width), top, left, (256, 256))


@pytest.mark.parametrize("size", [(30, 45), (20, 18), (60, 30), (30, 44), (61, 44), (41, 97)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_whole_ratios_enlarging_and_floats(either_path, size, dtype):
    assert_equals_opencv(noise(60, 90).astype(dtype), size)


@pytest.mark.parametrize("view", [np.s_[5:70, 9:60], np.s_[::-1], np.s_[..., ::-1], np.s_[..., :1]])
def test_views_of_an_array(either_path, view):
    assert_equals_opencv(noise(80, 90)[view], (50, 44))


@needs_library
@pytest.mark.parametrize(
    ("machine", "version", "used"),
    [("x86_64", "5.1.0", True), ("aarch64", "5.1.0", False), ("x86_64", "6.0.0", False)],
)
def test_the_library_stands_in_only_where_it_was_compared(monkeypatch, machine, version, used):
    seen = []
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine=machine))
    monkeypatch.setattr(versions, "installed", lambda library: version)
    monkeypatch.setattr(calls, "shrink_area", lambda *arguments: seen.append(arguments))
    resample(noise(9, 9), Resampling("opencv-area", (4, 4), 0, 0, (4, 4)))
    assert bool(seen) == used


@needs_library
@pytest.mark.parametrize(
    ("channels", "size", "top", "window"),
    [
        (3, (10, 4), 0, (4, 4)),
        (5, (4, 4), 0, (4, 4)),
        (3, (4, 4), 1, (4, 4)),
        (3, (4, 4), 0, (4, 0)),
    ],
)
def test_what_c_cannot_do_never_reaches_it(channels, size, top, window):
    with pytest.raises(ValueError):
        calls.shrink_area(noise(9, 9, channels), size, top, 0, window)
