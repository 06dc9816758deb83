"""Cache the result of scanning a large file for as long as the file stays the same."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from tensorbake.errors import UserError
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import read_record, write_record
from tensorbake.support.stamps import FolderState, agree, can_stand_for, released_stamp, stamp

T = TypeVar("T")

# Raising the version discards every cached listing. To discard the results of only one kind of
# scan, add a value to the `settings` that it passes to `indexed`.
VERSION = 2


class _Kept(msgspec.Struct, array_like=True):
    stamp: int
    result: msgspec.Raw
    folder: FolderState | None = None


def indexed(
    path: Path, model: type[T], scan: Callable[[], T], index_dir: Path | None, *settings: object
) -> tuple[T, int]:
    """The result of `scan`, cached in `index_dir`, and the file stamp for which it is valid.

    `settings` are whatever else the result depends on. When the file changes, its record is
    replaced. The name of `model` is part of the record's name, so renaming the class would discard
    the listings that users have stored.
    """
    status, real = path.stat(), path.resolve()
    current, folder = stamp(status), FolderState.of(os.fsencode(real.parent))
    name = fingerprint(VERSION, os.fsencode(real), model.__name__, settings)
    if index_dir is not None and (kept := read_record(index_dir / name, _Kept)):
        if kept.stamp == released_stamp(status):
            kept.stamp = current
        if kept.stamp == current or (
            folder
            and folder.has_same_files(kept.folder)
            and can_stand_for(kept.stamp, current, os.fsencode(path), index_dir / name)
        ):
            with contextlib.suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(kept.result, type=model), kept.stamp
    result = scan()
    if not agree(stamp(path.stat()), current):
        raise UserError(f"{path} changed while it was being listed. Is it still being written?")
    if index_dir is not None:
        with contextlib.suppress(OSError):
            write_record(index_dir / name, (current, result, folder))
    return result, current
