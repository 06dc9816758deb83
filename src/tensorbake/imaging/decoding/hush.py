"""Silence the imaging libraries, and lift Pillow's own limits, while any thread decodes.

All of this is state of the whole process, so the first thread in sets it and the last one out
restores it. libpng, libjpeg and libtiff write straight to descriptor 2.
"""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress

from PIL import Image, PngImagePlugin

_lock = threading.Lock()
_undo = ExitStack()
_users = 0


@contextmanager
def hushed() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _hush(_undo)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _hush(undo: ExitStack) -> None:
    undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logger = logging.getLogger("PIL")
    undo.callback(logger.setLevel, logger.level)
    logger.setLevel(logging.CRITICAL)
    # `Limits` takes their place, and is checked before any pixel is decoded.
    for module, name, value in (
        (Image, "MAX_IMAGE_PIXELS", None),
        (PngImagePlugin, "MAX_TEXT_CHUNK", sys.maxsize),
        (PngImagePlugin, "MAX_TEXT_MEMORY", sys.maxsize),
    ):
        undo.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, value)
    with suppress(OSError):  # Descriptor 2 may be closed.
        _divert_descriptor(undo)


def _divert_descriptor(undo: ExitStack) -> None:
    real = undo.enter_context(os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace"))
    if sys.stderr is sys.__stderr__:
        undo.enter_context(redirect_stderr(real))  # Other threads' messages still get out.
    undo.callback(os.dup2, real.fileno(), 2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
