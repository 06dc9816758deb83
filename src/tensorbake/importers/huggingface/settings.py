"""The keys of a `preprocessor_config.json` that decide pixels."""

from typing import Annotated

from msgspec import Meta, Struct

from tensorbake.importers.configs import NoExactRecipe

Count = Annotated[int, Meta(ge=1, le=65_500)]
Number = Annotated[float, Meta(ge=-1e30, le=1e30)]
# This is a list because msgspec 0.23 crashes on a 2-tuple in a union with a constrained number.
Sides = Annotated[list[Count], Meta(min_length=2, max_length=2)]


class Sizes(Struct, forbid_unknown_fields=True):
    height: Count | None = None
    width: Count | None = None
    shortest_edge: Count | None = None
    longest_edge: Count | None = None
    max_height: Count | None = None
    max_width: Count | None = None


class ProcessorSettings(Struct):
    """The settings of all processors. Each ignores those it does not use. A null switch is off."""

    do_resize: bool | None = True
    size: Count | Sides | Sizes = 224
    max_size: Count | None = None
    default_to_square: bool | None = True
    resample: int = 3
    crop_pct: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    size_divisor: Annotated[int, Meta(ge=0, le=65_500)] | None = None
    keep_aspect_ratio: bool | None = False
    ensure_multiple_of: Count = 1
    min_size: Count = 14
    resize_short: Count | None = None
    do_center_crop: bool | None = False
    crop_size: Count | Sides | Sizes = 224
    do_rescale: bool | None = True
    rescale_factor: Annotated[float, Meta(ge=1e-30, le=1e30)] = 1 / 255
    rescale_offset: bool | None = False
    do_normalize: bool | None = True
    image_mean: Number | tuple[Number, ...] = (0.5, 0.5, 0.5)
    image_std: Number | tuple[Number, ...] = (0.5, 0.5, 0.5)
    include_top: bool | None = False
    do_flip_channel_order: bool | None = False
    do_pad: bool | None = False
    pad_size: Count | Sides | Sizes | None = None
    data_format: str = "channels_first"


def height_and_width(size: int | list[int] | Sizes) -> dict[str, int]:
    if isinstance(size, int):
        return {"height": size, "width": size}
    if isinstance(size, list):
        return {"height": size[0], "width": size[1]}
    if size.height and size.width:
        return {"height": size.height, "width": size.width}
    raise NoExactRecipe("one of its sizes lacks the keys that its class needs")
