"""Live with a shared file system, which shows each node the others' changes a little late."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import TypeVar

from tensorbake.support.files import NEW_FILE, AnyPath, temporary_name

T = TypeVar("T")

SECONDS_BETWEEN_LOOKS = 0.5


def wait_for(look: Callable[[], T], seconds: float) -> T:
    """What `look` gives as soon as that is true, or else what it gave last."""
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(SECONDS_BETWEEN_LOOKS)
    return found


def refresh(folder: AnyPath) -> float | None:
    """Make this node forget the folder's cached listing, which a change of its own does.

    Returns the time that a file there gets when it is touched. That may be a server's.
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
