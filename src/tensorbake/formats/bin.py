"""Raw little-endian tensors with no header."""

from tensorbake.formats._tensors import TensorFormat


class BinFormat(TensorFormat):
    name = "bin"


FORMAT = BinFormat
