"""MMOCR's annotation formats, each read as a list of images with their manifest fields."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from tensorbake.containers.listings import indexed
from tensorbake.containers.lmdbs import data_file, open_lmdb, refuse_truncated
from tensorbake.datasets import Context
from tensorbake.datasets.ocr.texts import TextEntry, TextKeys, parse_text
from tensorbake.errors import UserError
from tensorbake.samples import Sample
from tensorbake.samples.names import PICTURE_SUFFIX
from tensorbake.support.text import Id, numbered_lines, parse_json, read_text

_JSON_START = re.compile(r"""\[\s*(\]|\{|$)|\{\s*(["'}]|$)""")
# Early MMOCR stored each line of a text file as an LMDB value, including its line ending.
_NAME_AND_TEXT = re.compile(rf"(.+?{PICTURE_SUFFIX})(?:[ \t](.*?))?(?:\r?\n)?", re.I | re.DOTALL)
_LMDB = "an LMDB database of texts"


class Annotations(Struct):
    entries: list[TextEntry]
    evidence: str = ""  # what shows that these are OCR annotations, and not classes or objects
    column: str = ""  # the heading of the texts, in a table that has one
    embedded: bool = False  # whether the images are in the database itself


class _TextInstance(Struct):
    text: str | None = None
    polygon: Any = None
    bbox: Any = None


class _ImageRecord(Struct):
    """One image, in any of the JSON forms."""

    filename: str | None = None
    file_name: str | None = None
    img_path: str | None = None
    text: str | int | None = None
    id: Id | None = None
    instances: list[_TextInstance] = field(default_factory=list)

    def entry(self, where: str) -> TextEntry:
        if not (name := self.filename or self.file_name or self.img_path):
            raise UserError(f"{where}: an image has no `filename`, `file_name` or `img_path`")
        extra: dict[str, Any] = {} if self.id is None else {"image_id": self.id}
        words = [i.text for i in self.instances if i.polygon is None and i.bbox is None]
        if (text := words[0] if words else self.text) is not None:
            extra["text"] = str(text)
        return TextEntry(name, extra or None)


class _OcrCategory(Struct):
    name: Any = None


class _OcrDocument(Struct):
    categories: list[_OcrCategory] = field(default_factory=list)
    images: list[_ImageRecord] | None = None  # COCO's form, as for ICDAR in MMOCR 0.x
    data_list: list[_ImageRecord] | None = None  # MMOCR 1.x


def read_annotations(path: Path, context: Context, keys: TextKeys) -> tuple[Annotations, int]:
    """The annotations in `path`, whose format is detected from its content, and its stamp."""
    database = data_file(path)
    if not database and path.is_dir():
        raise UserError(f"{path} is a folder, but not an LMDB database: it has no data.mdb")

    def scan() -> Annotations:
        annotations = _read_lmdb(database) if database else _read_file(path, context, keys)
        if not annotations.entries:
            raise UserError(f"{path} names no images. Expected lines such as `word_1.jpg HOTEL`.")
        return annotations

    return indexed(database or path, Annotations, scan, context.index_dir, keys)


def embedded_samples(path: Path, annotations: Annotations, stamp: int, prefix: str) -> list[Sample]:
    location = os.fsencode(data_file(path) or path)
    return [
        Sample(prefix + key, "lmdb", location, stamp, member=key, extra=extra)
        for key, extra in annotations.entries
    ]


def _read_file(path: Path, context: Context, keys: TextKeys) -> Annotations:
    text = read_text(path, context.limits)
    lines = numbered_lines(text)
    # Check three lines, so that JSON under a stray title is reported as invalid JSON.
    if not any(_JSON_START.match(line) for _, line in lines[:3]):
        return Annotations(*parse_text(text, path, keys))
    if any(key is not None for key in keys):
        raise UserError(f"{path} is JSON, and `dialect`, `image` and `text` describe tables")
    evidence = ""
    if lines[0][1][0] == "[":
        entries = [record.entry(str(path)) for record in parse_json(text, list[_ImageRecord], path)]
    elif lines[0][1][-1] == "}" and not re.search(r'"(images|data_list)"\s*:', lines[0][1]):
        entries = [_parse_json_line(line, f"{path}, line {number}") for number, line in lines]
    else:
        document = parse_json(text, _OcrDocument, path)
        if (records := document.data_list or document.images) is None:
            raise UserError(f"{path} has neither `images` nor `data_list`, nor is it JSON Lines")
        entries = [record.entry(str(path)) for record in records]
        if [category.name for category in document.categories] == ["text"]:
            evidence = "boxes of the one category `text`"
        elif document.data_list and re.search(r'"text(det|recog|spotting)?"', text):
            evidence = "MMOCR's `data_list`"
    if any(extra and "text" in extra for _, extra in entries):
        evidence = "a `text` for its images"
    return Annotations(entries, evidence)


def _parse_json_line(line: str, where: str) -> TextEntry:
    return parse_json(line, _ImageRecord, where).entry(where)


def _read_lmdb(file: Path) -> Annotations:
    refuse_truncated(file)
    with open_lmdb(file) as lookup:

        def text_at(key: str) -> str:
            if (value := lookup(key)) is None:
                raise UserError(f"{file} has no key {key}")
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise UserError(f"{file}: the value of {key} is not UTF-8 text") from None

        def count_at(key: str) -> int:
            if not (count := text_at(key).strip()).isdecimal() or len(count) > 18:
                raise UserError(f"{file}: {key} is not a number")
            return int(count)

        def named_at(key: str) -> TextEntry:
            value, where = text_at(key), f"{file}: {key}"
            if value.lstrip().startswith("{"):
                return _parse_json_line(value, where)
            if not (found := _NAME_AND_TEXT.fullmatch(value)):
                raise UserError(f"{where} names no image, and the database holds none")
            return TextEntry(found[1], None if found[2] is None else {"text": found[2]})

        if lookup("total_number") is not None:  # the label-only form of early MMOCR
            return Annotations([named_at(str(n)) for n in range(count_at("total_number"))], _LMDB)
        numbers = range(1, count_at("num-samples") + 1)
        if lookup("image-000000001") is None:
            return Annotations([named_at(f"label-{n:09d}") for n in numbers], _LMDB)
        entries = [
            TextEntry(f"image-{n:09d}", {"text": text_at(f"label-{n:09d}")}) for n in numbers
        ]
        return Annotations(entries, _LMDB, embedded=True)
