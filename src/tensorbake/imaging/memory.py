"""Tell a lack of memory from a bad image, as a verdict on an image is cached."""

import functools
import mmap
from collections.abc import Callable
from typing import Any, TypeVar

from tensorbake.errors import BadSample, UserError

T = TypeVar("T")

# How libjpeg, OpenCV, numpy, torch, TensorFlow, C++, Python and the loader of libraries word it.
SIGNS = (
    *("insufficient memory", "out of memory", "not enough memory", "memory allocation fail"),
    *("failed to allocate", "cannot allocate", "can't allocate", "unable to allocate", "bad_alloc"),
    *("bad allocation", "alloc_failed", "oom when allocating", "failed to map segment"),
    "can't start new thread",
)
MAX_CAUSES = 10
SPARE_BYTES = 32 << 20


class UnexplainedFailure(BadSample):
    """A library failed, and would have failed alike on a good image with too little memory."""

    def __init__(self, cause: str, bytes_needed: int) -> None:
        super().__init__(cause)
        self.bytes_needed = bytes_needed


def is_exhausted(error: BaseException) -> bool:
    """Also where a library or a user's function has wrapped the error in one of its own."""
    cause: BaseException | None = error
    for _ in range(MAX_CAUSES):
        if cause is None or isinstance(cause, UserError):
            break
        if isinstance(cause, MemoryError) or any(sign in str(cause).lower() for sign in SIGNS):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def raise_if_exhausted(error: BaseException) -> None:
    if is_exhausted(error):
        raise MemoryError(str(error)) from None


def confirmed(attempt: Callable[[], T]) -> T:
    """Run `attempt`. An UnexplainedFailure stands only if it recurs while memory is to be had."""
    for _ in range(2):  # The first time, another thread may have held the memory.
        try:
            return attempt()
        except UnexplainedFailure as failure:
            cause, needed = str(failure), failure.bytes_needed
        try:
            # The pages are never touched, so this costs nothing.
            mmap.mmap(-1, needed + SPARE_BYTES, flags=mmap.MAP_PRIVATE).close()
        except (OSError, OverflowError):
            raise MemoryError from None
    raise BadSample(cause)


@functools.cache
def opencv() -> Any:
    """The module `cv2`, whose libraries take some hundred MB of address space."""
    try:
        import cv2
    except ImportError as error:
        raise_if_exhausted(error)
        raise
    return cv2
