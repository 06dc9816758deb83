"""Where samples' bytes lie: list folders and archives in place, and read from them."""

from tensorbake.containers.reader import SampleReader

__all__ = ["SampleReader"]
