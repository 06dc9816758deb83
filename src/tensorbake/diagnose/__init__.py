"""Examine tensors and datasets: `match`, `diff`, `stats` and the `parity` target."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from tensorbake.errors import UserError
from tensorbake.imaging import memory


@contextmanager
def investigating() -> Iterator[None]:
    """Limit library threads, and turn running out of memory into a UserError.

    Enter this before numpy loads. The matrices here are small, and idle threads would burn CPU.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    try:
        yield
    except Exception as error:
        if memory.is_exhausted(error):
            raise UserError("there is too little memory for these files") from None
        raise
