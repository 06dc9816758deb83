"""Read text and JSON files however editors, Windows and spreadsheets saved them."""

import io
import json
import os
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from tensorbake.errors import UserError, describe_os_error
from tensorbake.support.limits import Limits

T = TypeVar("T")
AnyPath = str | os.PathLike[str]
# An id in a JSON file. A larger number could not be stored.
Id = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | str

# Joined files have a byte order mark in the middle, and old DOS tools end a file with Ctrl-Z.
_MARK, _DOS_END = "\ufeff", "\x1a"


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank, without the space around them, each with its number."""
    stripped = (line.strip() for line in split_lines(text))
    return [(number, line) for number, line in enumerate(stripped, 1) if line]


def split_lines(text: str) -> list[str]:
    """Split at any kind of line ending, and keep the endings."""
    return [line.lstrip(_MARK) for line in io.StringIO(text.rstrip(_DOS_END), newline="")]


def check_text_size(name: AnyPath, size: int, limits: Limits) -> None:
    if size > limits.max_annotation_mb << 20:
        raise UserError(
            f"{name} has {size:,} bytes, which is over the limit of {limits.max_annotation_mb:,} "
            "MB for a text file. Raise `limits.max_annotation_mb` to read it."
        )


def read_text(path: AnyPath, limits: Limits | None = None) -> str:
    try:
        # A Path may be an object in a bucket.
        place = path if isinstance(path, Path) else Path(path)
        with place.open("rb") as file:
            check_text_size(path, place.stat().st_size, limits or Limits())
            return decode_text(file.read(), path)
    except OSError as error:
        raise UserError(describe_os_error(error)) from None
    except MemoryError:
        raise UserError(f"{path}: there is too little memory to read it") from None


def decode_text(data: bytes, name: AnyPath) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Guessing a legacy code page could corrupt names and texts."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if data.startswith(b"\x1f\x8b"):
            raise UserError(f"{name} is compressed with gzip. Decompress it first.") from None
        line = len(data[: error.start + 1].splitlines())
        raise UserError(
            f"{name}, line {line}: not {error.encoding.upper()} text. "
            "Save the file as UTF-8 text, or a workbook as CSV UTF-8."
        ) from None


def parse_json(text: str | bytes, model: type[T], name: AnyPath) -> T:
    try:
        try:
            return msgspec.json.decode(text, type=model, strict=False)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Fall back to Python's parser, which accepts the NaN that Python writes, and names the
            # line of a syntax error.
            loose = json.loads(text.strip(_MARK + _DOS_END) if isinstance(text, str) else text)
            value = msgspec.convert(loose, model, strict=False)
            msgspec.json.encode(value)  # Raises for a lone surrogate, which `json` accepts.
            return value
    except msgspec.ValidationError as error:
        raise UserError(f"{name}: {error}") from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start]).strip("'")
        raise UserError(f"{name}: `{half}` is only half of a character, such as an emoji") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON: {error}") from None
