"""Answer questions about objects from cached listings, to avoid a request for each object.

A bucket has no real folders: a folder exists if some key starts with its path. Listings are kept
until `forget`. After several lookups in one folder, the whole folder is listed at once.
"""

import contextlib
import os
import stat
import threading
from collections import Counter
from types import EllipsisType

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest

from tensorbake.errors import AccessDenied, StorageError
from tensorbake.storage import requests
from tensorbake.storage.requests import Version
from tensorbake.storage.urls import Url
from tensorbake.support.stamps import stamp

MAX_SINGLE_OBJECTS = 4  # lookups of objects in one folder, after which the folder is listed
MAX_SINGLE_FOLDERS = 16  # listings of sibling folders, after which their parent's tree is listed


class Listed(Struct):
    objects: dict[str, Version] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    is_whole: bool = False  # whether all of its subfolders have been listed too


_lock = threading.Lock()
_folders: dict[Url, Listed] = {}
_objects: dict[Url, Version | None] = {}
_asked: Counter[tuple[Url, type]] = Counter()


def forget() -> None:
    for known in (_folders, _objects, _asked):
        known.clear()


def find(url: Url) -> Version | type[Listed] | None:
    """An object's version, `Listed` for a folder, or None."""
    with contextlib.nullcontext() if url.is_web else _lock:  # Threads share one listing.
        return _find(url)


def _find(url: Url) -> Version | type[Listed] | None:
    if (known := _known_from_above(url)) is not ...:
        return known
    if url in _folders and _folders[url] != Listed() and not _objects.get(url):
        return Listed
    if url.key and url not in _objects:
        _asked[url.parent, Version] += 1
        if _asked[url.parent, Version] == MAX_SINGLE_OBJECTS and can_list(url.parent):
            return _find(url)
        try:
            found = requests.head(url)
        except AccessDenied:  # It may be a listable folder. If not, listing says why.
            if url.is_web or listed(url) == Listed():
                raise
            return Listed
        _objects[url] = found and found[0]
    if version := _objects.get(url):
        return version
    return Listed if not url.is_web and (listed(url) != Listed() or not url.key) else None


def can_list(url: Url) -> bool:
    try:
        return not url.is_web and listed(url) is not None
    except AccessDenied:
        return False


def listed(url: Url, whole: bool = False) -> Listed:
    """A folder's cached listing. Pass `whole` if all of its subfolders will be needed too."""
    if url.is_web:
        raise StorageError(
            f"{url}: a web server's folders cannot be listed. Name an archive or a table that "
            "holds its images, or use the bucket's own URL."
        )
    if url not in _folders:
        if _known_from_above(url) is None:
            return Listed()
        if whole:
            _list_below(url)
        else:
            _list_folder(url)
    elif whole and _folders[url].folders and not _folders[url].is_whole:
        _list_below(url)
    return _folders[url]


def status_of(url: Url, found: Version | type[Listed]) -> os.stat_result:
    """A stat result whose times and inode come from the object's tag, to give it a stamp."""
    is_object = isinstance(found, Version)
    size, tag = found if isinstance(found, Version) else (0, str(url))
    number = xxh3_64_intdigest(tag.encode()) >> 1
    mode, times = stat.S_IFREG if is_object else stat.S_IFDIR, number | 1
    fields = (mode | 0o444, number, 0, 1, 0, 0, size, 0, 0, 0)
    return os.stat_result(fields, {"st_mtime_ns": times, "st_ctime_ns": times})


def stamp_of(url: Url, version: Version) -> int:
    return stamp(status_of(url, version))


def _known_from_above(url: Url) -> Version | type[Listed] | EllipsisType | None:
    """What the cached listings of its ancestors say about `url`, or `...` if they do not say."""
    inner = url
    while inner.key:
        if (above := _folders.get(parent := inner.parent)) is not None:
            if inner.name in above.folders:
                return Listed if inner is url else ...
            return above.objects.get(url.name) if inner is url else None
        inner = parent
    return ...


def _list_folder(url: Url) -> None:
    objects, folders = requests.list_folder(url)
    objects.pop("", None)  # the empty object that consoles make for a new folder
    _folders[url] = _checked(url, Listed(objects, set(folders)))
    if url.key and (objects or folders):
        _asked[url.parent, Listed] += 1
        if _asked[url.parent, Listed] == MAX_SINGLE_FOLDERS and can_list(url.parent):
            _list_below(url.parent)


def _list_below(url: Url) -> None:
    objects, found = requests.list_below(url), {"": Listed(is_whole=True)}
    objects.pop("", None)

    def folder(path: str) -> Listed:
        if path not in found:
            above, _, name = path.rpartition("/")
            found[path] = Listed(is_whole=True)
            folder(above).folders.add(name)
        return found[path]

    for path, version in objects.items():
        above, _, name = path.rpartition("/")
        folder(above).objects[name] = version
    # An empty object whose key ends in `/` marks a folder. obstore drops that `/`, so the marker
    # looks like a file.
    for path in (path for path, version in objects.items() if not version.size):
        above, _, name = path.rpartition("/")
        if path in found or ("." not in name and not requests.head(url.child(path))):
            del found[above].objects[name]
            folder(path)
    for path, one in found.items():
        place = url.child(path) if path else url
        _folders[place] = _checked(place, one)


def _checked(url: Url, found: Listed) -> Listed:
    for name in found.folders.intersection(found.objects):
        if found.objects.pop(name).size:
            raise StorageError(f"{url.child(name)} is both an object and a folder. Rename one.")
    return found
