"""Versions of libraries, read without importing them, for cache keys."""

import functools
import importlib
import importlib.util
import os
import re

MODULES = {
    "pillow": "PIL",
    "opencv": "cv2",
    "simplejpeg": "simplejpeg",
    "pillow_heif": "pillow_heif",
    "onnxruntime": "onnxruntime",
}

# The releases, first and last, between which decoding and the integer filters are known to give
# the same bytes. An upgrade within them rebuilds nothing.
SAME_BYTES = {
    "pillow": ((12, 0), (13, 0)),
    "opencv": ((4, 10), (5, 1)),
    "simplejpeg": ((1, 9), (1, 9)),
}


@functools.cache
def installed(library: str) -> str:
    spec = importlib.util.find_spec(MODULES[library])
    if spec is None:
        return "absent"
    for package in spec.submodule_search_locations or ():
        # Listing one folder takes a tenth of the time that importing importlib.metadata does.
        pattern = re.compile(rf"{library}(?!_heif)\w*-(\d[^-]*)\.dist-info", re.IGNORECASE)
        names = os.listdir(os.path.dirname(package))
        found = {match[1] for name in names if (match := pattern.fullmatch(name))}
        if len(found) == 1:
            return found.pop()
    return str(importlib.import_module(MODULES[library]).__version__)


def if_untested(library: str) -> dict[str, str]:
    """The library's version for a cache key, or nothing if the version is within `SAME_BYTES`."""
    version = installed(library)
    first, last = SAME_BYTES[library]
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    return {} if first <= release <= last else {library: version}


def of_build(library: str) -> dict[str, str]:
    """The library's version and the CPU architecture, for a cache key.

    The rounding of vectorised floating-point code depends on both.
    """
    return {library: f"{installed(library)} {os.uname().machine}"}
