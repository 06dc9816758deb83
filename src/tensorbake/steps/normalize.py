"""`normalize`: subtract a mean and divide by a deviation, rounding just as some library does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec.structs import force_setattr

from tensorbake.steps import Outline, PerChannel, Stage, Step

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.canvas import Canvas


ON_UNIT_SCALE = ("torchvision", "paddle")  # These first scale pixels to 0-1.


class Normalize(Step, frozen=True, kw_only=True):
    """Subtracts a mean, and divides by a standard deviation."""

    is_pointwise: ClassVar[bool] = True

    like: Literal["torchvision", "mmcv", "numpy", "caffe", "paddle"]
    """Whose arithmetic to use. It decides the last bit, and the scale of `mean` and `std`."""
    precision: Literal["float32", "float64"] | None = None
    """The type in which to compute, where `like` leaves a choice."""
    mean: PerChannel
    """One number, or one for each channel in the image's order."""
    std: PerChannel
    """One number, or one for each channel in the image's order."""

    def __post_init__(self) -> None:
        if self.like == "numpy" and self.precision is None:
            raise ValueError("`like: numpy` needs `precision`. Choose from: float32, float64.")
        if self.like in ("caffe", "paddle") and self.precision is not None:
            raise ValueError(f"`precision` does not go with `like: {self.like}`, which has its own")
        if self.like == "mmcv" and self.precision == "float32":
            force_setattr(self, "precision", None)

    @property
    def stage(self) -> Stage:
        return Stage.FINISH

    def plan(self, outline: Outline) -> None:
        if outline.is_normalized:
            raise ValueError("the image is already normalised. Merge the two steps into one.")
        if outline.indices:
            raise ValueError(
                "a mask's indices are classes, which have no mean. If these are measurements, "
                "`rescale` them first."
            )
        mean, std = outline.per_channel("mean", self.mean), outline.per_channel("std", self.std)
        if min(map(abs, std)) < 1e-30:
            raise ValueError("`std` must not be 0")
        unit = 255 if self.like in ON_UNIT_SCALE else 1
        if unit == 255 and outline.normalization:
            raise ValueError(
                f"`like: {self.like}` divides by 255 itself. After `rescale`, use `like: numpy`."
            )
        if unit == 255 and max(mean) > 2:
            raise ValueError(
                f"`like: {self.like}` takes `mean` and `std` on the 0-1 scale. "
                "Divide them by 255, or use `like: mmcv` or `like: numpy`."
            )
        outline.standardise(tuple(m * unit for m in mean), tuple(s * unit for s in std))
        outline.is_normalized = True

    def apply(self, canvas: Canvas) -> None:
        canvas.map_values(self.compute)

    def compute(self, values: NDArray[Any]) -> NDArray[Any]:
        """Normalise an array whose last axis is the channel."""
        import numpy as np

        precision = self.precision or "float32"
        mean, std = np.array(self.mean, precision), np.array(self.std, precision)
        if self.like == "torchvision":
            values = values.astype(np.float32) / np.float32(255)
        elif self.like == "paddle":
            values = values.astype(np.float32) * np.float32(1 / 255)
        elif self.like == "mmcv":  # OpenCV subtracts in the image's type, not the mean's.
            precision, mean = "float32", mean.astype(np.float32)
        result: NDArray[Any] = values.astype(precision) - mean
        if self.like == "caffe":
            result *= (1 / np.array(self.std, np.float64)).astype(np.float32)
            return result
        if self.like == "mmcv":
            # This is OpenCV 4's arithmetic. OpenCV 5 rounds differently, so cv2 is not called.
            return (result.astype(np.float64) * (1 / std.astype(np.float64))).astype(np.float32)
        result /= std
        return result


STEP = Normalize
