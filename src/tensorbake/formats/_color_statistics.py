"""The mean image and the colour PCA that cuda-convnet2 trains with.

They describe the JPEGs as the trainer decodes them. All sums are of integers, so they are exact.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.formats import decode_image
from tensorbake.imaging import native
from tensorbake.imaging.decoding import DecodeRequest, open_lazily
from tensorbake.imaging.native import calls
from tensorbake.support.limits import Limits

Floats = NDArray[np.floating[Any]]

# This many products of two bytes still sum exactly in float32, which multiplies fastest.
EXACT_RUN = 256
AS_RGB = DecodeRequest("pillow", "rgb", False, Limits(), [])


class ColorSums:
    """Sums over the centre squares of images."""

    def __init__(self) -> None:
        self.count = 0
        self.pixels: NDArray[np.uint32] | None = None
        self.products = np.zeros((3, 3))

    def add(self, jpeg: bytes, source: str) -> None:
        square = _centre_square(jpeg)
        side = len(square)
        if self.pixels is None:
            self.pixels = np.zeros(square.shape, np.uint32)
        if square.shape != self.pixels.shape:
            raise UserError(
                f"{source}: `convnet` needs one short side for all images, and this has {side}, "
                f"not {len(self.pixels)}. Resize to a `short_side`."
            )
        self.count += 1
        add_colors = calls.add_colors if native.available() else _add_colors
        self.products += add_colors(square, self.pixels)

    def vector(self) -> Floats:
        assert self.pixels is not None
        planar = self.pixels.transpose(2, 0, 1)
        return np.concatenate([[self.count], self.products.ravel(), planar.ravel()])


def _centre_square(jpeg: bytes) -> NDArray[np.uint8]:
    image = open_lazily(jpeg, AS_RGB) or decode_image(jpeg)
    side = min(image.shape[:2])
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    pixels = image if isinstance(image, np.ndarray) else image.read(top, left, side, side)
    return pixels[top : top + side, left : left + side]


def _add_colors(pixels: NDArray[np.uint8], totals: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """`calls.add_colors` in numpy."""
    totals += pixels
    count = pixels.size // 3
    planes = np.zeros((3, -(-count // EXACT_RUN) * EXACT_RUN), np.float32)
    planes[:, :count] = pixels.reshape(-1, 3).T
    runs = planes.reshape(3, -1, EXACT_RUN)
    products = np.zeros((3, 3), np.uint64)
    for i in range(3):
        products[i:, i] = np.einsum("rk,crk->cr", runs[i], runs[i:]).sum(axis=1, dtype=np.uint64)
    return products


def mean_and_pca(vector: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
    """The planar RGB mean as a column, and the PCA's ascending standard deviations and axes."""
    count, products, pixels = vector[0], vector[1:10].reshape(3, 3), vector[10:].reshape(3, -1)
    total = count * pixels.shape[1]
    mean = pixels.sum(axis=1) / total
    variances, axes = np.linalg.eigh(products / total - np.outer(mean, mean), UPLO="L")
    # The sign and last digits of an axis depend on the linear algebra library. Fix the sign and
    # round, so that the output's bytes do not.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(3)])
    deviations = np.sqrt(variances.round(8).clip(min=0))
    data_mean = (pixels / count).astype("<f4").reshape(-1, 1)
    return data_mean, (deviations.round(8) + 0.0, axes.round(8) + 0.0)
