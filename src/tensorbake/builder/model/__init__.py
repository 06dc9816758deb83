"""A target's `model`: the inputs of an ONNX file, and whether the target's tensors fit them."""

from msgspec import Struct


class ModelInput(Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int | None, ...] | None  # None for a free axis, or where even the rank is free
    # Set only for a quantised input.
    scale: float | None = None
    zero_point: int | None = None

    def __str__(self) -> str:
        return f"`{self.name}`, {self.dtype} of {shape_text(self.shape)}"

    @property
    def is_image(self) -> bool:
        return self.shape is None or len(self.shape) >= 3


def shape_text(shape: tuple[int | None, ...] | None) -> str:
    if shape is None:
        return "any shape"
    return " x ".join("any" if side is None else str(side) for side in shape) or "one value"
