"""`restoration`: PSNR and SSIM of a restored or enlarged image, by scikit-image."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage import color, metrics

from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.geometry import merged
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.run import misshapen, only, with_axes
from tensorbake.evaluation.tasks import Figure, SampleScore, Tallies, Task
from tensorbake.preview.pictures import color_of, pixel_values

Pixels = NDArray[np.uint8]  # height, width, RGB or grey
MAX_PSNR = 100.0  # in place of infinity, which JSON lacks and which would swamp the mean
WINDOW = 11
LIKELY_MISSCALED = 0.5  # the share of black or white values in excess of the truth's


class Restoration(Task[Pixels]):
    merges_tiles = True
    columns = 3  # PSNR, SSIM, and the excess share of black or white values

    def check(self) -> None:
        self.truth_tensor()

    def predict(self, group: range, outputs: Iterator[Outputs]) -> Pixels:
        pieces = map(self._planes, map(only, outputs), group)
        planes = merged(pieces, self.lines_of(group), average=True).planes
        values = planes[::-1] if color_of(self.inputs.provenance) == "bgr" else planes
        return _rounded(values.transpose(1, 2, 0) * np.float32(255 / (self.keys.white or 1)))

    def judge(self, group: range, prediction: Pixels) -> SampleScore:
        truth, border = self._truth(group), self.keys.border or 0
        if truth.shape != prediction.shape:
            sizes = (" x ".join(map(str, one.shape)) for one in (prediction, truth))
            raise BadOutput("without padding it is {}, and its truth is {}".format(*sizes))
        if min(truth.shape[:2]) - 2 * border < WINDOW:
            raise UserError(
                f"{self.inputs.lines[group.start]['source']}: SSIM needs {WINDOW} x {WINDOW} "
                f"pixels inside the border, and it has {truth.shape[0]} x {truth.shape[1]}"
            )
        a, b = (self._compared(one, border) for one in (truth, prediction))
        psnr = MAX_PSNR
        if not np.array_equal(a, b):
            psnr = min(psnr, float(metrics.peak_signal_noise_ratio(a, b, data_range=255)))
        ssim = metrics.structural_similarity(
            a, b, data_range=255, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        )
        clipped = _clipped(prediction) - _clipped(truth)
        return SampleScore({"psnr": psnr, "ssim": float(ssim)}, [(psnr, ssim, clipped)], psnr)

    def summarise(self, tallies: Tallies) -> dict[str, Any]:
        psnr, ssim, clipped = tallies.rows.mean(0).tolist()
        if equal := np.count_nonzero(tallies.rows[:, 0] == MAX_PSNR):
            self.warnings.append(f"{equal:,} of the images equal their truth, and count as 100 dB")
        if clipped > LIKELY_MISSCALED:
            self.warnings.append(
                f"most values are black or white. Is {self.keys.white or 1:g} the output's value "
                "for white? The key `white` says so."
            )
        return {"psnr": psnr, "ssim": ssim}

    def draw(self, group: range, prediction: Pixels | None) -> Figure:
        if prediction is None:
            return Figure(self._truth(group), "")
        return Figure(prediction, f"PSNR {self.judge(group, prediction).merit:.2f} dB")

    def _planes(self, array: NDArray[Any], index: int) -> NDArray[Any]:
        given, layout = with_axes(array, 3), self.inputs.provenance.get("layout")
        if given.ndim == 1:
            planes = self._raw_planes(given, index, layout)
        else:
            is_last = given.ndim == 3 and layout == "hwc"
            planes = given.transpose(2, 0, 1) if is_last else given.reshape(-1, *given.shape[-2:])
        if planes is None or given.ndim > 3 or len(planes) not in (1, 3) or not planes.size:
            raise misshapen(given, f"an image in the input's layout, {layout}")
        return planes.astype(np.float32, copy=False)

    def _raw_planes(self, values: NDArray[Any], index: int, layout: Any) -> NDArray[Any] | None:
        """Reshape raw values to the truth's channels, at a whole multiple of the input's size."""
        channels = self._truth_piece(index).shape[0]
        height, width = self.inputs.size_of(self.inputs.lines[index])
        factor = round((values.size / (channels * height * width)) ** 0.5)
        size = height * factor, width * factor
        if values.size != channels * size[0] * size[1]:
            return None
        if layout == "hwc":
            return values.reshape(*size, channels).transpose(2, 0, 1)
        return values.reshape(channels, *size)

    def _truth(self, group: range) -> Pixels:
        """The true image. If its recipe pads, tiles or flips, that is undone as for the input."""
        steps = self.inputs.provenance["tensors"][self.truth_tensor()]["recipe"]
        if any(name in step for step in steps for name in ("tiles", "pad", "flip")):
            planes = merged(map(self._truth_piece, group), self.lines_of(group), False).planes
        else:
            planes = self._truth_piece(group.start)
        return _rounded(planes.transpose(1, 2, 0))

    def _truth_piece(self, index: int) -> NDArray[Any]:
        name = self.truth_tensor()
        described = self.inputs.provenance["tensors"][name]
        if (values := pixel_values(self.inputs.built.tensor(index, name), described)) is None:
            raise UserError(f"the scale of the truth `{name}` is not known. Make it uint8.")
        return values.transpose(2, 0, 1)

    def _compared(self, pixels: Pixels, border: int) -> NDArray[np.float64]:
        kept = pixels[border : -border or None, border : -border or None]
        if self.keys.channel == "y" and kept.shape[2] == 3:
            return np.asarray(color.rgb2ycbcr(kept)[..., :1])
        return kept.astype(np.float64)


def _rounded(values: NDArray[Any]) -> Pixels:
    return np.asarray(np.rint(values.clip(0, 255)), np.uint8)


def _clipped(pixels: Pixels) -> float:
    return float(np.mean((pixels <= 1) | (pixels == 255)))
