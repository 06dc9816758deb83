"""The optional C library. It has no Python ABI, so one build loads in any environment."""

import ctypes
import functools
import os

INTERFACE = 6  # Equals TB_INTERFACE in kernels.h, or the library is a stale build.


def available() -> bool:
    """Whether the C library is in use. Without it, other libraries give the same bytes."""
    return os.environ.get("TENSORBAKE_NO_NATIVE", "0") in ("", "0") and library() is not None


@functools.cache
def library() -> ctypes.CDLL | None:
    folder = os.path.dirname(__file__)
    for name in sorted(os.listdir(folder)):
        if name.startswith("_kernels.") and name.endswith(".so"):
            try:
                loaded = ctypes.CDLL(os.path.join(folder, name))
            except OSError:  # Built for another machine that shares this file system.
                continue
            if loaded.tb_interface() == INTERFACE:
                return loaded
    return None
