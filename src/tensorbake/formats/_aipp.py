"""The settings with which Ascend's AIPP crops and normalises uint8 tensors on the chip."""

from typing import Annotated

from msgspec import Meta

from tensorbake.errors import UserError
from tensorbake.formats import FormatKeys, TargetLayout
from tensorbake.recipes.tensors import MAIN
from tensorbake.support.limits import Positive

FILE = "aipp.config"
Triple = Annotated[list[float], Meta(min_length=3, max_length=3)]


class Size(FormatKeys, frozen=True):
    height: Positive
    width: Positive


class Aipp(FormatKeys, frozen=True):
    """What Ascend's AIPP does on the chip."""

    mean: Triple
    """The mean of each channel, from 0 to 1."""
    std: Triple
    """The standard deviation of each channel, from 0 to 1."""
    crop: Size | None = None
    """The size of a centre crop."""

    def __post_init__(self) -> None:
        if not all(0 < value <= 1 for value in self.std) or not all(0 <= v <= 1 for v in self.mean):
            raise ValueError("`mean` and `std` are on the 0-1 scale, and `std` is above 0")


def aipp_settings(aipp: Aipp, layout: TargetLayout) -> str:
    shapes = {variant[MAIN].shape for variant in layout.variants}
    height, width, channels = min(shapes)
    if len(shapes) > 1 or channels != 3:
        raise UserError("`aipp` needs three-channel tensors of one size")
    settings: dict[str, object] = {
        "aipp_mode": "static",
        "input_format": "RGB888_U8",
        "src_image_size_w": width,
        "src_image_size_h": height,
    }
    if crop := aipp.crop:
        if crop.height > height or crop.width > width:
            raise UserError(f"`aipp.crop` is larger than the tensors, which are {height} x {width}")
        settings |= {
            "crop": "true",
            "load_start_pos_h": (height - crop.height) // 2,
            "load_start_pos_w": (width - crop.width) // 2,
            "crop_size_w": crop.width,
            "crop_size_h": crop.height,
        }
    settings |= {f"min_chn_{i}": f"{255 * mean:.10g}" for i, mean in enumerate(aipp.mean)}
    settings |= {f"var_reci_chn_{i}": f"{1 / (255 * std):.10g}" for i, std in enumerate(aipp.std)}
    return "aipp_op {\n" + "".join(f"    {k}: {v}\n" for k, v in settings.items()) + "}\n"
