import numpy as np
import pytest
from pictures import encode, noise, opened

from tensorbake.formats._color_statistics import ColorSums
from tensorbake.imaging import native
from tensorbake.imaging.native import calls

needs_library = pytest.mark.skipif(not native.available(), reason="the C library is not built")


@pytest.mark.parametrize("side", [1, 37, 300])
def test_sums_are_exact(either_path, side):
    images = [noise(side, side + 9), noise(side + 4, side), np.full((side, side, 3), 255, np.uint8)]
    jpegs = [encode(image, "JPEG") for image in images]
    sums = ColorSums()
    for jpeg in jpegs:
        sums.add(jpeg, "image")
    wide, tall, white = (np.asarray(opened(jpeg), np.int64) for jpeg in jpegs)
    squares = np.stack([wide[:, 4:-5], tall[2:-2], white])
    colors = squares.reshape(-1, 3)
    mean = squares.sum(axis=0).transpose(2, 0, 1)
    assert sums.vector().tolist() == [3, *np.tril(colors.T @ colors).flat, *mean.flat]


@needs_library
def test_a_row_whose_products_pass_32_bits():
    pixels = np.full((2, 70_000, 3), 255, np.uint8)
    totals = np.ones(pixels.shape, np.uint32)
    assert (calls.add_colors(pixels, totals) == np.tri(3) * 140_000 * 255**2).all()
    assert (totals == 256).all()


@needs_library
def test_unfit_totals_never_reach_c():
    fit = np.zeros((4, 4, 3), np.uint32)
    for totals in fit[:3], fit[::-1], fit.astype(np.uint16):
        with pytest.raises(ValueError, match="totals"):
            calls.add_colors(noise(4, 4), totals)
