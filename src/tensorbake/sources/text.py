"""Read text and JSON files however editors, Windows and spreadsheets saved them."""

import codecs
import os
import re
from typing import TypeVar

import msgspec

from tensorbake.errors import UserError, describe_os_error

T = TypeVar("T")
AnyPath = str | os.PathLike[str]

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet workbook",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"\x1f\x8b": "a gzip archive",
    b"{\\rtf": "a rich text document",
    b"version https://git-lfs": "a Git LFS pointer",
}


def read_lines(path: AnyPath) -> list[str]:
    """The lines that are not blank, without the space around them."""
    return [line for _, line in numbered_lines(read_text(path))]


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """As `read_lines`, each with its number in the file."""
    stripped = (line.strip() for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(stripped, 1) if line]


def read_text(path: AnyPath) -> str:
    """The file's text, with `\\n` for every kind of line end."""
    return decode_text(read_bytes(path), path)


def read_bytes(path: AnyPath) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UserError(describe_os_error(error)) from None


def decode_text(data: bytes, name: AnyPath) -> str:
    for start, what in _NOT_TEXT.items():
        if data.startswith(start):
            raise UserError(f"{name} is {what}, not plain text")
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # Legacy code pages cannot be told apart, and a wrong guess would change names and texts.
        line = len(data[: error.start + 1].splitlines())
        raise UserError(
            f"{name}, line {line}: not {encoding.upper()} text. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise UserError(f"{name} is not a text file: it holds zero bytes")
    # Joined files have a byte order mark in the middle, and old DOS tools end with Ctrl-Z.
    return re.sub("\r+\n?", "\n", text.replace("\ufeff", "")).rstrip("\x1a")


def encoding_of(data: bytes) -> str:
    """The Unicode encoding that a file's first four bytes point to."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if re.match(b"([^\0]\0){2}", data):
        return "utf-16-le"
    return "utf-16-be" if re.match(b"(\0[^\0]){2}", data) else "utf-8"


def parse_json(text: str | bytes, model: type[T], name: AnyPath) -> T:
    try:
        try:
            return msgspec.json.decode(text, type=model, strict=False)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            import json

            # Python writes NaN, which is not JSON. Its parser also names the line of a mistake.
            return msgspec.convert(json.loads(text), model, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{name}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON: {error}") from None
