"""Tensors that are made from a sample's geometry or label, such as DETR's `pixel_mask`."""

from __future__ import annotations

import struct
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from tensorbake.errors import UserError
from tensorbake.imaging import Size

if TYPE_CHECKING:
    from numpy.typing import NDArray

DType = Literal[
    "bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"
]
CODES = dict(zip(get_args(DType), "?BbHhiqefd", strict=True))  # `struct` format codes


class Derived(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A derived tensor. `axes` orders a vector's values (`xyxy`), and `stride` thins a mask."""

    derive: Literal["valid_mask", "scale_factor", "image_size", "source_size", "label"]
    dtype: DType | None = None
    axes: Annotated[str, Meta(pattern="^[xy]{1,8}$")] | None = None
    invert: bool = False
    stride: Annotated[int, Meta(ge=1)] = 1

    def __post_init__(self) -> None:
        if self.derive in ("valid_mask", "label") and self.axes:
            raise ValueError(f"`axes` does not go with `{self.derive}`")
        if self.derive != "valid_mask" and (self.invert or self.stride != 1):
            raise ValueError("`invert` and `stride` go with `valid_mask`")
        if self.derive == "scale_factor" and not self.type.startswith("float"):
            raise ValueError("`scale_factor` needs a float type")
        if self.derive.endswith("size") and self.type in ("bool", "uint8", "int8", "float16"):
            raise ValueError(f"{self.type} cannot hold every size")

    @property
    def type(self) -> str:
        return self.dtype or ("float32" if self.derive == "scale_factor" else "int64")

    @property
    def needs_geometry(self) -> bool:
        """Whether the tensor depends on where the picture lies in the main tensor."""
        return self.derive not in ("label", "source_size")

    def check_labels(self, labels: Collection[int | None]) -> None:
        """Raises ValueError unless the tensor's type holds every label exactly."""
        if None in labels:
            raise ValueError("`derive: label` needs a class label for every sample")
        for label in labels:
            try:
                fits = struct.unpack(code := CODES[self.type], struct.pack(code, label)) == (label,)
            except (struct.error, OverflowError):
                fits = False
            if not fits:
                raise ValueError(f"`derive: label`: {self.type} cannot hold the label {label}")

    def shape(self, size: Size) -> tuple[int, ...]:
        """The tensor's shape. `size` is the main tensor's size, with its padding."""
        if self.derive == "valid_mask":
            return -(-size[0] // self.stride), -(-size[1] // self.stride)
        return () if self.derive == "label" else (len(self.order),)

    def compute(self, metadata: Mapping[str, Any], label: int | None) -> NDArray[Any]:
        import numpy as np

        if self.derive == "label":
            return np.array(label, self.type)
        height, width = metadata["img_shape"][:2]
        if self.derive == "valid_mask":
            pad = metadata["padding"]
            size = pad["top"] + height + pad["bottom"], pad["left"] + width + pad["right"]
            mask = np.full(size, self.invert, self.type)
            mask[pad["top"] :, pad["left"] :][:height, :width] = not self.invert
            return np.ascontiguousarray(mask[:: self.stride, :: self.stride])
        if self.derive != "image_size" and metadata["ori_shape"] is None:
            raise UserError(f"`derive: {self.derive}` needs a source whose size can be read")
        if self.derive == "source_size":
            height, width = metadata["ori_shape"][:2]
        values = {"y": height, "x": width}
        if self.derive == "scale_factor":
            values = metadata["scale"] or dict(zip("xy", metadata["scale_factor"], strict=True))
        return np.array([abs(values[axis]) for axis in self.order], self.type)

    @property
    def order(self) -> str:
        return self.axes or ("xy" if self.derive == "scale_factor" else "yx")
