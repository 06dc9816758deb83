"""The digest of every output, in the form that `xxhsum --check` reads."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tensorbake.builder.outputs.folder import CHECKSUMS, PROVENANCE, Folder, is_plain_name
from tensorbake.errors import UserError
from tensorbake.storage import is_url, open_file
from tensorbake.support.digests import stream_digest

ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
UNESCAPES = {escape: character for character, escape in ESCAPES.items()}
SPECIAL = re.compile(r"[\\\n\r]")
LINES_AT_A_TIME = 4096
LINE = re.compile(r"\\?([0-9a-f]{32})  (.+)")


def checksum_lines(names: Sequence[str], digests: Mapping[str, str]) -> Iterator[bytes]:
    """Yield the lines of a checksum file, in chunks of many lines."""
    for start in range(0, len(names), LINES_AT_A_TIME):
        chunk = names[start : start + LINES_AT_A_TIME]
        line = _escaped_line if SPECIAL.search("".join(chunk)) else "{}  {}\n".format
        yield "".join([line(digests[name], name) for name in chunk]).encode()


def _escaped_line(digest: str, name: str) -> str:
    escaped = SPECIAL.sub(lambda found: ESCAPES[found[0]], name)
    marker = "" if escaped == name else "\\"
    return f"{marker}{digest}  {escaped}\n"


def read_checksums(path: Path) -> dict[str, str]:
    digests = {}
    lines = path.read_bytes().decode(errors="replace").removesuffix("\n").split("\n")
    for number, line in enumerate(lines, 1):
        found = LINE.fullmatch(line)
        name = re.sub(r"\\[\\nr]", lambda e: UNESCAPES[e[0]], found[2]) if found else ""
        if not found or not is_plain_name(name):
            raise UserError(f"{path}: line {number} is damaged")
        digests[name] = found[1]
    # The provenance is listed last, so a list without it is truncated.
    if PROVENANCE not in digests:
        raise UserError(f"{path}: cut short")
    return digests


def faults(folder: Folder, digests: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each file that is missing, unreadable or has another digest, with the cause."""

    def fault(name: str) -> str:
        try:
            with open_file(folder.path(name)) as file:
                is_right = stream_digest(file) == digests[name]
        except FileNotFoundError:
            return "missing"
        except OSError as error:
            return f"unreadable: {error.strerror}"
        return "" if is_right else f"differs from its digest in {CHECKSUMS}"

    causes: Iterable[str] = map(fault, digests)
    if is_url(folder.root):
        from tensorbake.storage.requests import overlapped

        causes = overlapped(fault, list(digests))
    return ((name, cause) for name, cause in zip(digests, causes, strict=True) if cause)
