"""MMOCR's annotation formats, each read as a list of images with their manifest fields."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from tensorbake.datasets import Context
from tensorbake.datasets._ocr_text import Entry, parse_text, parse_text_line
from tensorbake.errors import UserError
from tensorbake.sources.index import indexed
from tensorbake.sources.lmdbs import data_file, open_lmdb
from tensorbake.sources.sample import Sample
from tensorbake.sources.text import decode_text, numbered_lines, parse_json, read_text

_JSON_START = re.compile(r"""\[\s*(\]|\{|$)|\{\s*(["'}]|$)""")


class Annotations(Struct):
    entries: list[Entry]
    embedded: bool = False  # whether the images are in the database itself


class _Instance(Struct):
    text: str | None = None
    polygon: Any = None
    bbox: Any = None


class _Record(Struct):
    """One image, in any of the JSON forms."""

    filename: str | None = None
    file_name: str | None = None
    img_path: str | None = None
    text: str | int | None = None
    id: int | str | None = None
    instances: list[_Instance] = field(default_factory=list)

    def entry(self, where: str) -> Entry:
        if not (name := self.filename or self.file_name or self.img_path):
            raise UserError(f"{where}: an image has no `filename`, `file_name` or `img_path`")
        extra: dict[str, Any] = {} if self.id is None else {"image_id": self.id}
        words = [i.text for i in self.instances if i.polygon is None and i.bbox is None]
        if (text := words[0] if words else self.text) is not None:
            extra["text"] = str(text)
        return Entry(name, extra or None)


class _Document(Struct):
    images: list[_Record] | None = None  # COCO's form, as for ICDAR in MMOCR 0.x
    data_list: list[_Record] | None = None  # MMOCR 1.x


def read_annotations(path: Path, context: Context) -> tuple[Annotations, int]:
    """The format is told by the content. Also returns the file's stamp."""
    database = data_file(path)
    if not database and path.is_dir():
        raise UserError(f"{path} is a folder, but not an LMDB database: it has no data.mdb")

    def scan() -> Annotations:
        annotations = _read_lmdb(database) if database else Annotations(_read_file(path))
        if not annotations.entries:
            raise UserError(f"{path} names no images. Expected lines such as `word_1.jpg HOTEL`.")
        return annotations

    return indexed(database or path, Annotations, scan, context.index_dir)


def embedded_samples(path: Path, annotations: Annotations, stamp: int, prefix: str) -> list[Sample]:
    location = os.fsencode(data_file(path) or path)
    return [
        Sample(prefix + key, "lmdb", location, stamp, member=key, extra=extra)
        for key, extra in annotations.entries
    ]


def _read_file(path: Path) -> list[Entry]:
    text = read_text(path)
    lines = numbered_lines(text)
    # Looking past the first line makes a stray title above JSON an error about the JSON.
    if not any(_JSON_START.match(line) for _, line in lines[:3]):
        return parse_text(text, path)
    if lines[0][1][0] == "[":
        return [record.entry(str(path)) for record in parse_json(text, list[_Record], path)]
    if lines[0][1][-1] == "}" and not re.search(r'"(images|data_list)"\s*:', lines[0][1]):
        return [_parse_json_line(line, f"{path}, line {number}") for number, line in lines]
    document = parse_json(text, _Document, path)
    if (records := document.data_list or document.images) is None:
        raise UserError(f"{path} has neither `images` nor `data_list`, nor is it JSON Lines")
    return [record.entry(str(path)) for record in records]


def _parse_json_line(line: str, where: str) -> Entry:
    return parse_json(line, _Record, where).entry(where)


def _read_lmdb(file: Path) -> Annotations:
    with open_lmdb(file) as lookup:

        def text_at(key: str) -> str:
            if (value := lookup(key)) is None:
                raise UserError(f"{file} has no key {key}")
            return decode_text(value, f"{file}: {key}")

        def count_at(key: str) -> int:
            if not (count := text_at(key).strip()).isdecimal():
                raise UserError(f"{file}: {key} is not a number")
            return int(count)

        def named_at(key: str) -> Entry:
            line, where = text_at(key).strip(), f"{file}: {key}"
            parse = _parse_json_line if line.startswith("{") else parse_text_line
            if (entry := parse(line, where)) is None:
                raise UserError(f"{where} names no image, and the database holds none")
            return entry

        if lookup("total_number") is not None:  # the label-only form of early MMOCR
            return Annotations([named_at(str(n)) for n in range(count_at("total_number"))])
        numbers = range(1, count_at("num-samples") + 1)
        if lookup("image-000000001") is None:
            return Annotations([named_at(f"label-{n:09d}") for n in numbers])
        entries = [Entry(f"image-{n:09d}", {"text": text_at(f"label-{n:09d}")}) for n in numbers]
        return Annotations(entries, embedded=True)
