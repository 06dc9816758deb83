"""Parse and check the URLs of objects.

A URL is `s3://bucket/key`. For path operations it also has a rooted form, `/s3:/bucket/key`, which
`posixpath` and `pathlib` leave intact.
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from tensorbake.errors import UserError

SCHEMES = ("s3", "gs", "az", "https", "http")

_URL = re.compile(rf"/?({'|'.join(SCHEMES)}):/+([^/]+)/*(.*)", re.DOTALL)
_URL_BYTES = re.compile(_URL.pattern.encode(), re.DOTALL)
_ANY_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://([^/]*)")

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Url(NamedTuple):
    scheme: str
    host: str  # or bucket
    key: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}/{self.key}".removesuffix("/")

    @property
    def is_web(self) -> bool:
        return self.scheme.startswith("http")

    @property
    def parent(self) -> "Url":
        return Url(self.scheme, self.host, self.key.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def child(self, name: str) -> "Url":
        return Url(self.scheme, self.host, f"{self.key}/{name}" if self.key else name)

    def holds(self, other: "Url") -> bool:
        return f"{other}/".startswith(f"{self}/")


def is_url(path: AnyPath) -> bool:
    text = os.fspath(path)
    return bool(_URL_BYTES.match(text) if isinstance(text, bytes) else _URL.match(text))


def urls_among(paths: Iterable[bytes]) -> set[bytes]:
    return set(filter(_URL_BYTES.match, paths))


def parse_url(path: AnyPath) -> Url:
    found = _URL.match(os.fsdecode(path))
    assert found, path
    return Url(found[1], found[2], os.path.normpath(f"/{found[3]}").strip("/"))


def rooted(path: AnyPath) -> str:
    """The rooted form of a URL. A local path is returned unchanged."""
    found = _URL.match(text := os.fsdecode(path))
    return f"/{found[1]}:/{found[2]}/{found[3]}".removesuffix("/") if found else text


def check_url(text: str, key: str) -> None:
    """Refuse a URL that cannot be read. Errors never quote all of it, as it may hold a secret."""
    if not (found := _ANY_URL.match(text)):
        return
    if found[1] not in SCHEMES or not found[2]:
        raise UserError(
            f"{key}: expected a path, or a URL such as `s3://bucket/key`, with `s3`, `gs`, `az` or "
            f"`https`. This one starts with `{found[1]}://`."
        )
    if "@" in found[2] or (found[1].startswith("http") and "?" in text):
        raise UserError(
            f"{key}: a URL cannot hold a password or a signed query, as those would reach the "
            "logs. Use the bucket's own URL, with the provider's usual variables or files."
        )


def refuse_url(value: object, key: str, advice: str = "") -> None:
    """Raise UserError if `value`, a string, a path or a list of them, holds a URL."""
    for one in value if isinstance(value, list | tuple) else [value]:
        if isinstance(one, str | os.PathLike) and (is_url(one) or _ANY_URL.match(str(one))):
            advice = advice or "Copy it to a disk, or mount the bucket, and give that path."
            raise UserError(f"{key} takes a local path, not a URL. {advice}")
