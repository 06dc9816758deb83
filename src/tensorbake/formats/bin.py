"""Raw little-endian tensors with no header."""

from tensorbake.formats._tensors import TensorFormat


class Format(TensorFormat):
    name = "bin"
