"""Which files are samples, and how their names are spelled in outputs."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tensorbake.errors import UserError
from tensorbake.storage import as_path

# The suffixes of torchvision's ImageFolder.
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
# These are samples only where `include` or a table names them.
OTHER_PICTURE_SUFFIXES = (
    ".gif",
    ".heic",
    ".heif",
    ".avif",
    ".jfif",
    ".jpe",
    ".jp2",
    ".pbm",
    ".pnm",
)
PICTURE_SUFFIXES = (*IMAGE_SUFFIXES, *OTHER_PICTURE_SUFFIXES)
PICTURE_SUFFIX = f"(?:{'|'.join(map(re.escape, PICTURE_SUFFIXES))})"
# Plain `.tar` comes first, as it is preferred if an archive is present in several forms.
TAR_SUFFIXES = (
    ".tar",
    ".tar.gz",
    ".tgz",
    ".tar.xz",
    ".txz",
    ".tar.bz2",
    ".tbz2",
    ".tbz",
    ".tar.zst",
    ".tzst",
)
TAR_SUFFIX = f"(?:{'|'.join(map(re.escape, TAR_SUFFIXES))})"
ARCHIVE_SUFFIXES = (*TAR_SUFFIXES, ".zip", ".7z", ".rar")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def without_tar_suffix(name: str) -> str:
    return next((name[: -len(s)] for s in TAR_SUFFIXES if name.endswith(s)), name)


def one_form_of_each(tars: Iterable[Path]) -> list[Path]:
    """The tars sorted by path, without duplicates such as `a.tar.gz` beside `a.tar`."""
    forms: dict[str, Path] = {}
    for tar in sorted(tars):
        forms.setdefault(without_tar_suffix(str(tar)), tar)
    return list(forms.values())


def is_hidden(path: str) -> bool:
    """Whether any part of a relative path is hidden, or is the folder that macOS adds to zips."""
    return path[0] == "." or "/." in path or ("__MACOSX" in path and "__MACOSX" in path.split("/"))


def spell(name: bytes) -> str:
    """Valid Unicode for any file name: a byte that is not UTF-8 becomes `%E9`, say."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        text = name.decode(errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", lambda found: f"%{ord(found[0]) - 0xDC00:X}", text)


def unspell(name: str) -> bytes:
    """The reverse of `spell`: each escape such as `%E9` becomes a byte again."""
    return re.sub(rb"%([89A-F][0-9A-F])", lambda m: bytes.fromhex(m[1].decode()), name.encode())


def cannot_read(path: bytes, error: OSError) -> UserError:
    return UserError(f"{spell(path)} cannot be read: {(error.strerror or str(error)).lower()}")


def confine(name: str) -> str:
    """The path without the parts that could lead outside a folder: a root, a drive, `..`."""
    parts = re.sub(r"^[A-Za-z]:/", "", name).split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def existing_path(path: str | os.PathLike[str] | None, key: str = "path") -> Path:
    """A path from the config, made absolute. `key` is the config key that it came from."""
    if not path:
        raise UserError(f"the dataset's `{key}` is empty")
    absolute = as_path(os.path.expanduser(path)).absolute()
    try:
        absolute.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UserError(f"{absolute} does not exist (the dataset's `{key}`)") from None
    return absolute
