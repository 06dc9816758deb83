"""Tell a lack of memory from a bad image, because an image's failure is cached."""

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
    """A library failure that could mean either a bad image or too little memory."""

    def __init__(self, cause: str, bytes_needed: int) -> None:
        super().__init__(cause)
        self.bytes_needed = bytes_needed


def is_exhausted(error: BaseException) -> bool:
    """Whether `error`, or an error that it wraps, means that memory ran out."""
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
    """Run `attempt`. An UnexplainedFailure becomes BadSample only if it recurs with memory free."""
    for _ in range(2):  # The first time, another thread may have held the memory.
        try:
            return attempt()
        except UnexplainedFailure as failure:
            cause, needed = str(failure), failure.bytes_needed
        try:
            # Test whether the memory is available. The pages are never touched, so this is cheap.
            mmap.mmap(-1, needed + SPARE_BYTES, flags=mmap.MAP_PRIVATE).close()
        except (OSError, OverflowError):
            raise MemoryError from None
    raise BadSample(cause)


@functools.cache
def opencv() -> Any:
    """Import `cv2`, which can raise MemoryError: it maps some hundred MB of libraries."""
    try:
        import cv2
    except ImportError as error:
        raise_if_exhausted(error)
        raise
    return cv2
