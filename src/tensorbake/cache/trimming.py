"""Measure and trim the cache. Any entry may be removed at any time, as a run rebuilds it."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tensorbake.cache import index_folder, packs, pixels_folder
from tensorbake.containers import copies
from tensorbake.support.files import RECORD_MAGIC, TEMPORARY_SUFFIX

VERSION_1_ENTRY = re.compile(r"[0-9a-f]{30}")
SECONDS_FOR_A_WRITE = 3600  # a temporary file older than this was left by a killed job


class CacheFile(NamedTuple):
    last_used: float
    size: int
    path: str


def entries(cache_dir: str) -> list[CacheFile]:
    """Our files in the cache, least recently used first."""
    found = []
    for path in _our_files(cache_dir):
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(path)
            found.append(CacheFile(status.st_mtime, status.st_size, path))
    return sorted(found)


def surplus(
    found: list[CacheFile], max_size: float | None, max_age: float | None
) -> list[CacheFile]:
    now, total = time.time(), sum(entry.size for entry in found)
    chosen = []
    for entry in found:
        age = now - entry.last_used
        if entry.path.endswith(TEMPORARY_SUFFIX):
            goes = age > SECONDS_FOR_A_WRITE
        else:
            too_old = max_age is not None and age > max_age
            goes = too_old or (max_size is not None and total > max_size)
        if goes:
            chosen.append(entry)
            total -= entry.size
    return chosen


def _our_files(cache_dir: str) -> Iterator[str]:
    yield from map(str, pixels_folder(cache_dir).glob(f"*/*{packs.SUFFIX}"))
    for suffix in (copies.SUFFIX, TEMPORARY_SUFFIX):
        yield from map(str, Path(cache_dir, copies.FOLDER).glob(f"*/*{suffix}"))
    for folder, _, names in os.walk(pixels_folder(cache_dir, 1)):
        for name in names:
            if VERSION_1_ENTRY.fullmatch(name) or name.endswith(TEMPORARY_SUFFIX):
                yield os.path.join(folder, name)
    for path in index_folder(cache_dir).rglob("*"):
        with contextlib.suppress(OSError), path.open("rb") as file:
            if file.read(len(RECORD_MAGIC)) == RECORD_MAGIC or path.suffix == TEMPORARY_SUFFIX:
                yield str(path)
