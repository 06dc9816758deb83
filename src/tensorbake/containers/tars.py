"""List a tar, and the tars inside it, by walking the headers.

`tarfile` is not used, because it mistakes a cut between two members, or a damaged header, for the
end of the archive. It is also several times slower.
"""

import posixpath
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from tensorbake.containers.members import MemberCollector, Members
from tensorbake.errors import UserError
from tensorbake.samples.names import confine, is_hidden, spell
from tensorbake.storage import reader_at
from tensorbake.support.wording import some_of

Read = Callable[[int, int], bytes]  # takes a size and an offset, like `os.pread`

BLOCK = 512
_END = bytes(BLOCK)
_MAX_EXTENSION = 1 << 20  # the largest long name or pax header, in bytes
_MAX_LINK_HOPS = 40
_FILE, _HARD_LINK, _SYMLINK, _FOLDER, _SPARSE = b"0125S"
_LONG_NAME, _LONG_LINK, _PAX, _GLOBAL_PAX, _VOLUME = b"LKxgV"
_OLD_FILE_TYPES = b"\x007"
_WITHOUT_DATA = b"123456"


def is_tar_header(block: bytes) -> bool:
    if len(block) < BLOCK:
        return False
    try:
        recorded = int(block[148:156].strip(b"\0 "), 8)
    except ValueError:
        return False
    # The low half of an Adler-32 is one plus the sum of the bytes, modulo 65521.
    total = (zlib.adler32(block) & 0xFFFF) - 1 - sum(block[148:156]) + 8 * ord(" ")
    return (total - recorded) % 65521 == 0


def scan_plain_tar(path: Path, max_depth: int) -> Members:
    with path.open("rb") as file:
        return scan_tar(path, reader_at(file), path.stat().st_size, max_depth)


def scan_tar(path: Path, read: Read, length: int, max_depth: int) -> Members:
    """The members of an inner `a.tar` are listed as those of a folder `a`."""
    collector = MemberCollector(path)
    symlinks: dict[bytes, bytes] = {}

    def scan(start: int, end: int, prefix: bytes, where: str, depth: int) -> None:
        names, places = list[bytes](), list[tuple[int, int, str]]()  # a run of plain files
        for kind, name, link, offset, size in _entries(read, start, end, where):
            if kind == _FILE and not (name[-4:].lower() == b".tar" and _is_visible(name)):
                names.append(prefix + name.removeprefix(b"./"))
                places.append((offset, size, ""))
                continue
            collector.add_files(names, places)
            names, places = [], []
            if kind == _FILE:
                inner = f"{where}: {spell(name)}"
                if depth >= max_depth:
                    raise UserError(
                        f"{inner}: archives are nested more than {max_depth} deep. "
                        "Raise `limits.max_archive_depth` to read it."
                    )
                collector.members.inner_tars += 1
                collector.add_folder(prefix + name[:-4])
                scan(offset, offset + size, prefix + name[:-4] + b"/", inner, depth + 1)
                continue
            name = prefix + name.removeprefix(b"./")
            if kind == _FOLDER:
                collector.add_folder(name)
            elif kind == _HARD_LINK:
                collector.add_file(name, collector.place_of(prefix + link) or _dangling(link))
            elif kind == _SYMLINK:
                target = posixpath.join(posixpath.dirname(name), link)
                symlinks[name] = posixpath.normpath(target)
            elif kind == _SPARSE:
                collector.add_file(name, "stored as a sparse file, which cannot be read in place")
            elif kind != _VOLUME:
                collector.add_file(name, "not a regular file")
        collector.add_files(names, places)

    scan(0, length, b"", str(path), 1)
    _add_symlinks(symlinks, collector)
    return collector.finish()


def _is_visible(name: bytes) -> bool:
    return not is_hidden(confine(spell(name)))


def _dangling(target: bytes) -> str:
    return f"a link to {spell(target)}, which is not a file in the archive"


def _add_symlinks(symlinks: dict[bytes, bytes], collector: MemberCollector) -> None:
    unresolved = []
    for name, target in symlinks.items():
        for _ in range(_MAX_LINK_HOPS):
            target = symlinks.get(target, target)
        place = None if target.startswith((b"/", b"../")) else collector.place_of(target)
        collector.add_file(name, place or _dangling(target))
        if place is None and _is_visible(name):
            unresolved.append(spell(name))
    if unresolved:
        collector.note(f"has links that lead to no file inside it: {some_of(unresolved)}")


def _entries(
    read: Read, position: int, end: int, where: str
) -> Iterator[tuple[int, bytes, bytes, int, int]]:
    """Each entry's type, name, link target, data offset and size."""
    extended: dict[bytes, bytes] = {}
    name = b""
    while True:
        if position + BLOCK > end:
            after = f"after {spell(name)}" if name else "before its first member"
            raise UserError(
                f"{where} is truncated: it ends {after}, without the end-of-archive blocks"
            )
        header = read(BLOCK, position)
        if header == _END:
            _check_end(read, position, end, where)
            return
        try:
            if not is_tar_header(header):
                raise ValueError
            kind, size = header[156], _number(header[124:136])
            name = header[:100].partition(b"\0")[0]
            if header[345] and header[257:263] == b"ustar\0":
                name = header[345:500].partition(b"\0")[0] + b"/" + name
            offset = position + BLOCK
            # In GNU's old sparse format, the map of holes continues in blocks before the data.
            has_more = kind == _SPARSE and header[482]
            while has_more and offset + BLOCK <= end:
                has_more = read(BLOCK, offset)[504]
                offset += BLOCK
            is_extension = kind in (_LONG_NAME, _LONG_LINK, _PAX, _GLOBAL_PAX)
            if extended and not is_extension:
                name = extended.get(b"GNU.sparse.name") or extended.get(b"path", name)
                size = int(extended.get(b"size", size))
                if b"GNU.sparse.size" in extended or b"GNU.sparse.major" in extended:
                    kind = _SPARSE
            if kind in _WITHOUT_DATA:
                size = 0
            if size < 0 or (is_extension and size > _MAX_EXTENSION):
                raise ValueError
            if offset + size > end:
                raise UserError(f"{where} is truncated: it ends inside {spell(name)}")
            if is_extension:
                extended.update(_extension(kind, read(size, offset)))
        except ValueError:
            raise UserError(f"{where} is damaged: no valid header at byte {position:,}") from None
        position = offset + (size + BLOCK - 1) // BLOCK * BLOCK
        if is_extension:
            continue
        link = b""
        if kind in (_HARD_LINK, _SYMLINK):
            link = extended.get(b"linkpath") or header[157:257].partition(b"\0")[0]
        elif kind == _FILE or kind in _OLD_FILE_TYPES:
            kind = _FOLDER if name[-1:] == b"/" else _FILE
        if extended:
            extended = {}
        yield kind, name, link, offset, size


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for sizes of 8 GiB and more
        return int.from_bytes(field[1:], "big")
    return int(field.strip(b"\0 ") or b"0", 8)


def _extension(kind: int, data: bytes) -> dict[bytes, bytes]:
    """What an extension header says about the next entry, under pax's names."""
    if kind in (_LONG_NAME, _LONG_LINK):
        return {b"path" if kind == _LONG_NAME else b"linkpath": data.partition(b"\0")[0]}
    values = {}
    while kind == _PAX and data.strip(b"\0"):
        digits = data[: data.index(b" ")]
        length = int(digits)
        if length <= len(digits):
            raise ValueError
        key, _, value = data[len(digits) + 1 : length - 1].partition(b"=")
        values[key], data = value, data[length:]
    return values


def _check_end(read: Read, position: int, end: int, where: str) -> None:
    """Check that a block of zeros really is the end of the archive.

    Zeros also appear in an unfinished download, and between archives that were concatenated.
    """
    padding = 4 << 20  # far more than any blocking factor in use adds
    tail = read(min(end - position, padding), position)
    if tail.count(0) != len(tail):
        raise UserError(
            f"{where} is damaged, or is several archives joined: "
            f"there is more data after the end-of-archive block at byte {position:,}"
        )
    if end - position > padding:
        raise UserError(
            f"{where} is truncated: it holds zeros from byte {position:,}, "
            "as an unfinished download does"
        )
