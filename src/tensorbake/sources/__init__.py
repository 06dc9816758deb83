"""Where samples' bytes lie: list folders and archives in place, and read from them."""

from tensorbake.sources.reader import SampleReader

__all__ = ["SampleReader"]
