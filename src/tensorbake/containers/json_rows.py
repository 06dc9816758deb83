"""Find the byte range of each row of a JSON file's `data`, without parsing the numbers."""

import json
import mmap
import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from tensorbake.containers import array_rows
from tensorbake.containers.listings import indexed
from tensorbake.errors import UserError
from tensorbake.samples import Sample
from tensorbake.storage import open_on_disk
from tensorbake.support.limits import Limits
from tensorbake.support.text import parse_json

_STRING = rb'"(?:[^"\\]|\\.)*"'
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
_KEY = re.compile(rb"\s*(" + _STRING + rb")\s*:\s*")
_MARK = re.compile(rb"\s*(.?)", re.DOTALL)
_STRUCTURE = re.compile(_STRING + rb"|[\[\]{},]")
_RELEASE_EVERY = 32 << 20


class JsonRows(Struct):
    offsets: list[int]
    sizes: list[int]
    labels: list[int]
    shape: tuple[int, int, int]


def list_json_rows(path: Path, index_dir: Path | None, limits: Limits) -> array_rows.ArrayListing:
    rows, file_stamp = indexed(path, JsonRows, lambda: _scan(path, limits), index_dir)
    location, split = os.fsencode(path), path.stem
    samples = [
        Sample(
            array_rows.row_name(split, row), "span", location, file_stamp, offset, size, label=label
        )
        for row, (offset, size, label) in enumerate(
            zip(rows.offsets, rows.sizes, rows.labels, strict=True)
        )
    ]
    return array_rows.ArrayListing(samples, rows.shape)


def _scan(path: Path, limits: Limits) -> JsonRows:
    with open_on_disk(path) as file:
        if not (start := file.read(4)):
            raise UserError(f"{path} is empty")
        if not (encoding := json.detect_encoding(start)).startswith("utf-8"):
            raise UserError(f"{path} is {encoding.upper()} text. Save it as UTF-8.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            scanner = _Scanner(text, path, limits)
            values = scanner.read_object()
            array_rows.require_keys(list(values), array_rows.KEYS, path)
            shape = array_rows.checked_shape(values["shape"], path)
            labels = array_rows.checked_labels(values["label"], len(scanner.offsets), path)
            # Jobs check every row. Checking the first row here reports a wrong `shape` only once.
            first = text[scanner.offsets[0] : scanner.offsets[0] + scanner.sizes[0]]
    row: Any = parse_json(first, list, f"{path}: row 0")
    sides = []
    while isinstance(row, list):
        sides.append(len(row))
        row = row[0] if row else None
    if problem := array_rows.shape_mismatch(tuple(sides), shape):
        raise UserError(f"{path}: row 0 {problem}")
    return JsonRows(scanner.offsets, scanner.sizes, labels, shape)


class _Scanner:
    def __init__(self, text: mmap.mmap, path: Path, limits: Limits) -> None:
        self.offsets: list[int] = []
        self.sizes: list[int] = []
        self._text = text
        self._path = path
        self._limits = limits
        self._position = 0
        self._released = 0

    def read_object(self) -> dict[str, Any]:
        """The top-level keys, with the values of `label` and `shape`."""
        self._match(_OPENING, "an object with the keys `data`, `label` and `shape`")
        values: dict[str, Any] = {}
        while True:
            key = parse_json(self._match(_KEY, "a key in double quotes")[1], str, self._path)
            if key in values:
                raise UserError(f"{self._path} has the key `{key}` twice")
            values[key] = None
            start = self._position
            if key == "data":
                self._find_rows()
            else:
                self._skip_value()
            if key in ("label", "shape"):
                value = self._text[start : self._position]
                values[key] = parse_json(value, object, f"{self._path}: `{key}`")
            if self._take(b",}", "`,` or `}`") == b"}":
                break
        if self._match(_MARK, "")[1]:
            raise self._expected("the end of the file", self._position - 1)
        return values

    def _find_rows(self) -> None:
        self._take(b"[", "`data` to be a list of rows")
        while True:
            allowed = b"[" if self.offsets else b"[]"
            if self._take(allowed, f"row {len(self.offsets)} of `data` to be a list") == b"]":
                return
            start = self._position - 1
            self._close_list()
            self.offsets.append(start)
            self.sizes.append(self._position - start)
            array_rows.check_size(len(self.offsets), self.sizes[0], self._path, self._limits)
            self._release()
            if self._take(b",]", f"`,` or `]` after row {len(self.offsets) - 1}") == b"]":
                return

    def _close_list(self) -> None:
        """Move past the `]` that closes the current list.

        Rows hold only numbers and lists, so a fast search for brackets is enough.
        """
        text, position, depth = self._text, self._position, 1
        while depth:
            close = text.find(b"]", position)
            if close < 0:
                raise self._expected("`]`", len(text))
            while (position := text.find(b"[", position, close) + 1) > 0:
                depth += 1
            depth, position = depth - 1, close + 1
        self._position = position

    def _skip_value(self) -> None:
        depth = 0
        while token := _STRUCTURE.search(self._text, self._position):
            if depth == 0 and token[0] in b",]}":
                self._position = token.start()
                return
            depth += (token[0] in b"[{") - (token[0] in b"]}")
            self._position = token.end()
            self._release()
        raise self._expected("the end of a value", len(self._text))

    def _release(self) -> None:
        """Release the mapped pages already scanned, which count as this process's memory."""
        while self._position - self._released > _RELEASE_EVERY:
            self._text.madvise(mmap.MADV_DONTNEED, self._released, _RELEASE_EVERY)
            self._released += _RELEASE_EVERY

    def _take(self, allowed: bytes, what: str) -> bytes:
        found = self._match(_MARK, what)
        if not found[1] or found[1] not in allowed:
            raise self._expected(what, found.start(1))
        return found[1]

    def _match(self, pattern: re.Pattern[bytes], what: str) -> re.Match[bytes]:
        if not (found := pattern.match(self._text, self._position)):
            raise self._expected(what, self._position)
        self._position = found.end()
        return found

    def _expected(self, what: str, position: int) -> UserError:
        if not (seen := self._text[position : position + 30].strip()):
            return UserError(f"{self._path} is truncated: expected {what}")
        shown = " ".join(seen.decode(errors="replace").split())
        return UserError(f"{self._path}: expected {what} at byte {position:,}, but found `{shown}`")
