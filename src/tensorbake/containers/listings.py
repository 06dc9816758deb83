"""Keep what was learnt from a large file for as long as the file stays the same."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from tensorbake.errors import UserError
from tensorbake.support.digests import fingerprint, stamp
from tensorbake.support.files import read_record, write_record

T = TypeVar("T")

# Raising it discards every listing. One scan that comes to give another result adds a setting.
VERSION = 2


def indexed(
    path: Path, model: type[T], scan: Callable[[], T], index_dir: Path | None, *settings: object
) -> tuple[T, int]:
    """The result of `scan`, and the stamp of the file that it holds for.

    `settings` are whatever else the result depends on. A file has one record, which a later
    state of the file replaces.
    """
    current = stamp(path.stat())
    name = fingerprint(VERSION, os.fsencode(path.resolve()), model.__name__, settings)
    if index_dir is not None:
        kept = read_record(index_dir / name, tuple[int, msgspec.Raw])
        if kept is not None and kept[0] == current:
            with contextlib.suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(kept[1], type=model), current
    result = scan()
    if stamp(path.stat()) != current:
        raise UserError(f"{path} changed while it was being listed. Is it still being written?")
    if index_dir is not None:
        with contextlib.suppress(OSError):
            write_record(index_dir / name, (current, result))
    return result, current
