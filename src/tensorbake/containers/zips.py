"""List a zip, and read one member of it without parsing the directory again."""

import re
import stat
import struct
import zlib
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from tensorbake.containers.compressed import zstd
from tensorbake.containers.members import MemberCollector, Members
from tensorbake.errors import BadSample, UserError
from tensorbake.samples import Sample
from tensorbake.samples.names import confine, is_hidden, is_image, spell
from tensorbake.storage import ReadAt
from tensorbake.support.wording import some_of

if TYPE_CHECKING:
    from zipfile import ZipInfo

STORED, DEFLATED, BZIP2, ZSTD = 0, 8, 12, 93
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_METHODS = {9: "Deflate64", 14: "LZMA", 95: "XZ", 98: "PPMd"}
_LINK = "a symbolic link in a zip, which is not followed"
_UNIX, _UNICODE_PATH = 3, 0x7075
_USUAL_EXTRA_BYTES = 512
_FIELD_HEADER = struct.Struct("<HH")
_LOCAL_HEADER = struct.Struct("<4s22xHH")


def scan_zip(path: Path) -> Members:
    import zipfile

    _refuse_split(path)
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        if not has_end_record(path):
            raise UserError(f"{path} is truncated: the zip has no central directory") from None
        raise UserError(f"{path} is a damaged zip: {error}") from None
    # `zipfile` stops quietly where a damaged length leads it past the directory's end.
    if (_declared_count(path) - len(entries)) % 0x10000:
        raise UserError(f"{path} is a damaged zip: its central directory has lost members")
    collector = MemberCollector(path)
    images, causes = 0, Counter[str]()
    for entry, name in zip(entries, _names(entries, path, collector), strict=True):
        if name.endswith(b"/"):
            collector.add_folder(name)
            continue
        cause = _why_unreadable(entry)
        checks = f"{entry.compress_size} {entry.CRC} {zlib.crc32(_stored_name(entry))}"
        place = (entry.header_offset, entry.file_size, f"{entry.compress_type} {checks}")
        collector.add_file(name, cause or place)
        if is_image(spelled := spell(name)) and not is_hidden(confine(spelled)):
            images += 1
            causes[cause] += 1
    for cause, count in causes.items():
        # Windows turns to Deflate64 for a large archive, and then uses it for most members.
        if cause and cause != _LINK and (count == images or _METHODS[9] in cause):
            raise UserError(
                f"{path}: {count:,} of its {images:,} images cannot be read in place: {cause}. "
                "Unpack it with `unzip` or `7z x`, and set `path` to the folder."
            )
    return collector.finish()


def _why_unreadable(entry: "ZipInfo") -> str:
    if entry.flag_bits & _ENCRYPTED_FLAG:
        return "encrypted in its zip"
    if stat.S_ISLNK(entry.external_attr >> 16):
        return _LINK
    if (method := entry.compress_type) not in (STORED, DEFLATED, BZIP2, ZSTD):
        name = _METHODS.get(method, f"method {method}")
        return f"compressed with {name}, and not with Deflate"
    return ""


def _stored_name(entry: "ZipInfo") -> bytes:
    return entry.orig_filename.encode("utf-8" if entry.flag_bits & _UTF8_FLAG else "cp437")


def _names(entries: list["ZipInfo"], path: Path, collector: MemberCollector) -> list[bytes]:
    """Each member's name with `/` between folders, in UTF-8 wherever its encoding is known."""
    stored = [
        (_unicode_path(entry) or _stored_name(entry)).partition(b"\0")[0] for entry in entries
    ]
    has_slashes = any(b"/" in name for name in stored)
    names, legacy = [], []
    for entry, name in zip(entries, stored, strict=True):
        # Many tools write UTF-8 without the flag for it, and some on Windows write backslashes.
        if spell(name).encode() == name:
            names.append(name.replace(b"\\", b"/"))
            continue
        # In Shift JIS, GBK and Big5, a backslash's byte may be the second half of a character.
        if not has_slashes and re.search(rb"[\x80-\xff]\\", name):
            raise UserError(
                f"{path}: the name {spell(name)} is in a legacy code page, such as Shift JIS, "
                "where its backslash could be a separator or half of a character. Unpack it with "
                "that code page (`unzip -O cp932`), or zip it again with UTF-8 names."
            )
        name = re.sub(rb"(?<![\x80-\xff])\\", b"/", name)
        # The zip specification prescribes code page 437, but Unix tools store the name's raw bytes.
        if entry.create_system != _UNIX:
            name = name.decode("cp437").encode()
            legacy.append(name.decode())
        names.append(name)
    if legacy := list(filter(is_image, legacy)):
        collector.note(f"has names that are not Unicode, read as code page 437: {some_of(legacy)}")
    return names


def _unicode_path(entry: "ZipInfo") -> bytes | None:
    """The Unicode Path extra field, unless a tool that ignores it has renamed the member."""
    position, extra = 0, entry.extra
    while position + _FIELD_HEADER.size <= len(extra):
        tag, size = _FIELD_HEADER.unpack_from(extra, position)
        position += _FIELD_HEADER.size + size
        if tag == _UNICODE_PATH:
            data = extra[position - size : position]
            if data[:5] == struct.pack("<BI", 1, zlib.crc32(_stored_name(entry))):
                return data[5:]
    return None


def has_end_record(path: Path) -> bool:
    return _end_record(path)[1] >= 0


def _end_record(path: Path) -> tuple[bytes, int]:
    """The file's last bytes, and the offset of the zip's end record in them, or -1."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 0x10000 - 128))
        tail = file.read()
    return tail, tail.rfind(b"PK\x05\x06", 0, len(tail) - 18)


def _refuse_split(path: Path) -> None:
    """Refuse any part of a split zip that can be recognised as such.

    The first part starts with a marker, and the last part's end record has a nonzero disk number.
    """
    tail, end = _end_record(path)
    with path.open("rb") as file:
        is_first = end < 0 and file.read(4) == b"PK\x07\x08"
    if is_first or (end >= 0 and tail[end + 4 : end + 6] not in (b"\0\0", b"\xff\xff")):
        raise UserError(
            f"{path} belongs to a zip that is split into parts (.z01, .z02 and .zip). Join them "
            "with `zip -s 0 NAME.zip --out whole.zip`, not with `cat`, or unpack them with `7z x`."
        )


def _unzstd(data: bytes, most: int) -> bytes:
    try:
        return bytes(zstd().ZstdDecompressor().decompress(data, most))
    except zstd().ZstdError:
        raise zlib.error from None


def _declared_count(path: Path) -> int:
    """The member count that the end records declare. Old writers let it wrap at 16 bits."""
    tail, end = _end_record(path)
    if end >= 76 and tail.startswith(b"PK\x06\x06", end - 76):  # ZIP64's record and its locator
        return int.from_bytes(tail[end - 44 : end - 36], "little")
    return int.from_bytes(tail[end + 10 : end + 12], "little")


def read_local_header(read: ReadAt, header_offset: int) -> tuple[bytes, int]:
    """A member's name, and where its data starts, which the directory does not tell."""
    header = read(_LOCAL_HEADER.size, header_offset) if header_offset >= 0 else b""
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        raise BadSample("damaged in its zip: the member's header is missing")
    _, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    start = header_offset + _LOCAL_HEADER.size
    return read(name_length, start), start + name_length + extra_length


def member_span(sample: Sample) -> tuple[int, int]:
    """A byte range that nearly always covers a member and its local header.

    The range is an estimate, because only the local header records its own length.
    """
    start, packed_size = max(sample.offset, 0), int(sample.member.split()[1])
    header = _LOCAL_HEADER.size + len(sample.source.encode()) + _USUAL_EXTRA_BYTES
    return start, start + header + min(packed_size, 2 * sample.size + 1024)


def read_zip_member(read: ReadAt, sample: Sample) -> bytes:
    method, packed_size, checksum, name_checksum = map(int, sample.member.split())
    name, start = read_local_header(read, sample.offset)
    if zlib.crc32(name) != name_checksum:
        raise BadSample("damaged in its zip: its header and the directory disagree on its name")
    # Either declared size may be false. Only `sample.size` was checked against the limit, so it
    # also bounds how much is read.
    packed_size = min(packed_size, 2 * sample.size + 1024)
    data = read(packed_size, start)
    try:
        if method == DEFLATED:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, sample.size + 1)
        elif method == BZIP2:
            import bz2

            data = bz2.BZ2Decompressor().decompress(data, sample.size + 1)
        elif method == ZSTD:
            data = _unzstd(data, sample.size + 1)
    except (zlib.error, OSError):
        raise BadSample("damaged in its zip: it cannot be decompressed") from None
    if len(data) != sample.size or zlib.crc32(data) != checksum:
        raise BadSample("damaged in its zip: its size or checksum is wrong")
    return data
