"""A private copy of Pillow's modules, for this package alone.

Pillow keeps its limits, its tolerance of truncated files and its plugins in module variables. A
program that calls `apply_recipe` must not have its settings changed, and its settings must not
affect which images are accepted. So Pillow is imported a second time under another name.
"""

from __future__ import annotations

import importlib
import importlib.util
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import PIL

from tensorbake.imaging.decoding.request import DecodeRequest

if TYPE_CHECKING:
    from PIL.Image import Image

PACKAGE = "_tensorbake_pillow"
PLUGINS = {
    **{kind: kind.title() for kind in ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF")},
    **{"JPEG2000": "Jpeg2K", "WEBP": "WebP"},
}

_request: ContextVar[DecodeRequest | None] = ContextVar("request", default=None)


def module(name: str) -> Any:
    """A module of the private copy. Its warnings are dropped, as our decoders give their own."""
    loaded: Any = importlib.import_module(f"{PACKAGE}.{name}")
    loaded.warnings = _NO_WARNINGS
    return loaded


@contextmanager
def opened(data: bytes, kind: str, request: DecodeRequest | None = None) -> Iterator[Image]:
    """The image, not yet decoded. Pillow's errors pass through."""
    plugin = module(f"{PLUGINS[kind]}ImagePlugin")
    if kind == "PNG":  # `limits.max_text_mb` has been checked by now.
        plugin.MAX_TEXT_CHUNK = plugin.MAX_TEXT_MEMORY = sys.maxsize
    token = _request.set(request)
    try:
        with _images.open(io.BytesIO(data), formats=[kind]) as image:
            _check_size(image.size)
            yield image
    finally:
        _request.reset(token)


def _check_size(size: tuple[int, int], **_: object) -> None:
    if request := _request.get():
        request.check_size(size[1], size[0])


def _import_copy() -> Any:
    spec = importlib.util.spec_from_file_location(
        PACKAGE, PIL.__file__, submodule_search_locations=list(PIL.__path__)
    )
    assert spec and spec.loader
    sys.modules[PACKAGE] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    # The C extension has no settings that matter here, so it is shared.
    sys.modules[f"{PACKAGE}._imaging"] = importlib.import_module("PIL._imaging")
    logging.getLogger(PACKAGE).setLevel(logging.CRITICAL)
    module("TiffImagePlugin")  # This plugin reads the EXIF data of every format.
    images = module("Image")
    images.MAX_IMAGE_PIXELS = None
    # Some plugins allocate while they open a file, and call this first.
    images._decompression_bomb_check = _check_size
    return images


_NO_WARNINGS = SimpleNamespace(warn=lambda *_, **__: None)
_images = _import_copy()
