"""Cope with a shared file system, where a node sees other nodes' changes after a delay."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import TypeVar

from tensorbake.support.files import NEW_FILE, AnyPath, temporary_name

T = TypeVar("T")

SECONDS_BETWEEN_LOOKS = 0.5


def wait_for(look: Callable[[], T], seconds: float) -> T:
    """Poll `look` until its result is truthy or `seconds` have passed. Returns the last result."""
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(SECONDS_BETWEEN_LOOKS)
    return found


def refresh(folder: AnyPath) -> float | None:
    """Drop this node's cached listing of the folder, by creating and removing a file in it.

    Returns the mtime that the file got when it was touched, which may come from a file server's
    clock.
    """
    path, now = temporary_name(folder), None
    with contextlib.suppress(OSError):
        os.close(os.open(path, NEW_FILE, 0o666))
        try:
            os.utime(path)
            now = os.stat(path).st_mtime
        finally:
            os.unlink(path)
    return now
