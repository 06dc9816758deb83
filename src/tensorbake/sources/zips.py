"""List a zip, and read one member of it without parsing the directory again."""

import os
import stat
import struct
import zlib
from pathlib import Path

from tensorbake.errors import BadSample, UserError
from tensorbake.sources.members import MemberCollector, Members
from tensorbake.sources.sample import Sample

STORED, DEFLATED, BZIP2 = 0, 8, 12
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_LOCAL_HEADER = struct.Struct("<4s22xHH")


def scan_zip(path: Path) -> Members:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        if not zipfile.is_zipfile(path):
            raise UserError(f"{path} is truncated: the zip has no central directory") from None
        raise UserError(f"{path} is a damaged zip: {error}") from None
    # `zipfile` stops quietly where a damaged length leads it past the directory's end.
    if (_declared_count(path) - len(entries)) % 0x10000:
        raise UserError(f"{path} is a damaged zip: its central directory has lost members")
    collector = MemberCollector(path)
    for entry in entries:
        # Many tools write UTF-8 without the flag for it, and some on Windows write backslashes.
        encoding = "utf-8" if entry.flag_bits & _UTF8_FLAG else "cp437"
        raw_name = entry.orig_filename.encode(encoding)
        name = raw_name.partition(b"\0")[0].replace(b"\\", b"/")
        if name.endswith(b"/"):
            collector.add_folder(name)
        elif entry.flag_bits & _ENCRYPTED_FLAG:
            collector.add_file(name, "encrypted in its zip")
        elif stat.S_ISLNK(entry.external_attr >> 16):
            collector.add_file(name, "a symbolic link in a zip, which is not followed")
        elif entry.compress_type not in (STORED, DEFLATED, BZIP2):
            method = entry.compress_type
            collector.add_file(name, f"compressed by zip method {method}; use deflate or none")
        else:
            detail = (
                f"{entry.compress_type} {entry.compress_size} {entry.CRC} {zlib.crc32(raw_name)}"
            )
            collector.add_file(name, (entry.header_offset, entry.file_size, detail))
    return collector.finish()


def _declared_count(path: Path) -> int:
    """The number of members by the end records. Old writers let it wrap at 16 bits."""
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - 0x10000 - 128))
        tail = file.read()
    end = tail.rfind(b"PK\x05\x06", 0, len(tail) - 18)
    if end >= 76 and tail.startswith(b"PK\x06\x06", end - 76):  # ZIP64's record and its locator
        return int.from_bytes(tail[end - 44 : end - 36], "little")
    return int.from_bytes(tail[end + 10 : end + 12], "little")


def read_local_header(descriptor: int, header_offset: int) -> tuple[bytes, int]:
    """A member's name, and where its data starts, which the directory does not tell."""
    header = os.pread(descriptor, _LOCAL_HEADER.size, header_offset) if header_offset >= 0 else b""
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        raise BadSample("damaged in its zip: the member's header is missing")
    _, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    start = header_offset + _LOCAL_HEADER.size
    return os.pread(descriptor, name_length, start), start + name_length + extra_length


def read_zip_member(descriptor: int, sample: Sample) -> bytes:
    method, packed_size, checksum, name_checksum = map(int, sample.member.split())
    name, start = read_local_header(descriptor, sample.offset)
    if zlib.crc32(name) != name_checksum:
        raise BadSample("damaged in its zip: its header and the directory disagree on its name")
    # Both sizes are only claims, so the one that was checked against the limit bounds the work.
    packed_size = min(packed_size, 2 * sample.size + 1024)
    data = os.pread(descriptor, packed_size, start)
    try:
        if method == DEFLATED:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, sample.size + 1)
        elif method == BZIP2:
            import bz2

            data = bz2.BZ2Decompressor().decompress(data, sample.size + 1)
    except (zlib.error, OSError):
        raise BadSample("damaged in its zip: it cannot be decompressed") from None
    if len(data) != sample.size or zlib.crc32(data) != checksum:
        raise BadSample("damaged in its zip: its size or checksum is wrong")
    return data
