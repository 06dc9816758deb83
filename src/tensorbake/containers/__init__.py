"""List the files in folders and archives without unpacking them, and read samples' bytes."""

from tensorbake.containers.reader import SampleReader

__all__ = ["SampleReader"]
