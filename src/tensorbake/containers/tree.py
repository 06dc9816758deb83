"""List the files of a folder, tar or zip in one form."""

import errno
import os
import re
import stat
from collections.abc import Callable
from functools import partial
from itertools import repeat
from operator import attrgetter
from pathlib import Path

from msgspec import Struct, field

from tensorbake import storage
from tensorbake.containers.compressed import (
    decompress,
    decompressed_start,
    decompression,
    is_compressed,
)
from tensorbake.containers.copies import Copy, use_copy
from tensorbake.containers.listings import indexed
from tensorbake.containers.members import Members
from tensorbake.containers.tars import BLOCK, is_tar_header, scan_plain_tar, scan_tar
from tensorbake.containers.zips import has_end_record, scan_zip
from tensorbake.errors import StorageError, UserError
from tensorbake.samples import Listing, Sample, Storage, bad_sample
from tensorbake.samples.names import (
    ARCHIVE_SUFFIXES,
    IMAGE_SUFFIXES,
    OTHER_PICTURE_SUFFIXES,
    cannot_read,
    is_image,
    spell,
)
from tensorbake.support.limits import Limits
from tensorbake.support.stamps import stamp
from tensorbake.support.wording import some_of

_MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
# What to say about a file that is not a supported archive, by a pattern for its first bytes.
_NO_ARCHIVES = {
    rb"\Z": "is empty",
    rb".{257}ustar": "is a tar whose first header is truncated or damaged",
    rb"\s*<": "is not an archive: it looks like an HTML page",
    rb"version https://git-lfs": "is not an archive: it is a Git LFS pointer",
    rb"7z\xbc\xaf|Rar!": "is a 7z or RAR archive. Unpack it, and set `path` to the folder.",
    rb"": "is not a folder, a tar or a zip",
}
_PART = re.compile(r"(.+)[._-]((?:part)?(?:\d{2,3}|a[a-z]))")  # as `split` and 7-Zip name them


class Tree(Struct):
    """Everything visible under `root`. Names are relative to it and unique.

    Files come in an archive's own order, or in a folder's by name.
    """

    root: Path
    images: list[Sample] = field(default_factory=list)
    others: list[Sample] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    inner_tars: int = 0
    hidden: int = 0
    notes: list[str] = field(default_factory=list)
    is_sample: Callable[[str], bool] = is_image  # which files go into `images`

    def extend(self, other: "Tree") -> None:
        self.images += other.images
        self.others += other.others
        self.folders += other.folders
        self.inner_tars += other.inner_tars
        self.hidden += other.hidden
        self.notes += other.notes

    def within(self, prefix: str) -> "Tree":
        """The part whose names start with `prefix`."""
        return Tree(
            self.root,
            [image for image in self.images if image.source.startswith(prefix)],
            [other for other in self.others if other.source.startswith(prefix)],
            [folder for folder in self.folders if folder.startswith(prefix)],
            self.inner_tars,
            self.hidden,
            list(self.notes),
        )

    def listing(self) -> Listing:
        """The tree's images as a `Listing`. Raises UserError if there are none."""
        notes = list(self.notes)
        for suffixes, note in (
            (ARCHIVE_SUFFIXES, "archives inside the dataset were not opened: {}"),
            (
                (*OTHER_PICTURE_SUFFIXES, ".jxl"),
                "warning: pictures whose suffix is not ImageFolder's are read only if `include` "
                "names it, as `**/*.gif` does. These were passed over: {}",
            ),
        ):
            if names := [s.source for s in self.others if s.source.lower().endswith(suffixes)]:
                notes.append(note.format(some_of(names)))
        if not self.images:
            suffixes_named = " ".join(suffix[1:] for suffix in IMAGE_SUFFIXES)
            raise UserError("; ".join([f"{self.root} holds no images ({suffixes_named})", *notes]))
        return Listing(self.images, passed_over=self.hidden + len(self.others), notes=notes)


def list_tree(
    path: Path,
    index_dir: Path | None,
    limits: Limits,
    prefix: str = "",
    is_sample: Callable[[str], bool] = is_image,
) -> Tree:
    """List the folder or archive at an absolute path. `prefix` goes before every name."""
    tree = Tree(path, is_sample=is_sample)
    if path.is_dir():
        _walk(os.fsencode(path), prefix, tree)
        tree.notes.sort()
        return tree
    try:
        _list_archive(path, prefix, index_dir, limits, tree)
    except StorageError:
        raise
    except UserError:
        _refuse_part(path)
        raise
    return tree


def _refuse_part(path: Path) -> None:
    """Raise a clear error if `path` is one part of a split archive.

    Such a part would otherwise be reported as truncated, or as not an archive.
    """
    names = filter(None, map(_PART.fullmatch, storage.names_in(path.parent)))
    parts = [name[0] for name in names if path.name.startswith(name[1])]
    if path.name in parts and len(parts) > 1:
        raise UserError(
            f"{path} is one part of an archive that was split: {some_of(parts)}. Join the parts in "
            "order with `cat`, and set `path` to the result."
        ) from None


def file_sample(source: str, path: bytes) -> Sample:
    """The sample for a file on disk or in object storage.

    A missing file gives a bad sample. Any other error may be temporary, so it stops the run.
    """
    try:
        status = storage.stat(path)
    except ValueError:
        return bad_sample(source, path, "its name holds a zero byte")
    except OSError as error:
        if error.errno not in _MISSING:
            raise cannot_read(path, error) from None
        if os.path.islink(path):
            return bad_sample(source, path, "a symbolic link that leads nowhere")
        return bad_sample(source, path, (error.strerror or "cannot be read").lower())
    if not stat.S_ISREG(status.st_mode):
        return bad_sample(source, path, "not a regular file")
    return Sample(source, "file", path, stamp(status), 0, status.st_size)


def file_at(path: Path) -> Sample:
    return file_sample(spell(os.fsencode(path.name)), os.fsencode(path))


def scan_folder(folder: bytes, whole: bool = False) -> list[storage.Entry]:
    """A folder's entries, sorted by name."""
    try:
        return sorted(storage.scan(folder, whole), key=attrgetter("name"))
    except OSError as error:
        raise UserError(f"{spell(folder):.300} cannot be listed: {error.strerror}") from None


def is_folder(entry: storage.Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        if error.errno not in _MISSING:
            raise cannot_read(entry.path, error) from None
        return False


def _walk(root: bytes, prefix: str, tree: Tree) -> None:
    """Add everything below `root` to `tree`, with a folder's files before its subfolders.

    This is a loop because folders may nest deeper than Python's recursion limit.
    """
    pending: list[tuple[bytes, str, tuple[tuple[int, int], ...]]] = [(root, prefix, ())]
    while pending:
        folder, prefix, ancestors = pending.pop()
        entries = scan_folder(folder, whole=True)
        status = storage.stat(folder)
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            tree.notes.append(f"{prefix[:-1]} links back to a folder above it, and is not followed")
            continue
        if ancestors:
            tree.folders.append(prefix[:-1])
        inner = _add_files(folder, entries, prefix, tree)
        ancestors = (*ancestors, identity)
        pending += [(path, f"{source}/", ancestors) for path, source in reversed(inner)]


def _add_files(
    folder: bytes, entries: list[storage.Entry], prefix: str, tree: Tree
) -> list[tuple[bytes, str]]:
    """Add a folder's files to `tree`, and return the path and source of each subfolder."""
    seen, folders = set(), []
    for entry in entries:
        name = spell(entry.name)
        source = prefix + name
        if "%" in name:
            if name in seen:
                raise UserError(
                    f"two names in {spell(folder)} are both spelled {name}. Rename one."
                )
            seen.add(name)
        if name[0] == "." or name == "__MACOSX":
            tree.hidden += 1
        elif is_folder(entry):
            folders.append((entry.path, source))
        elif tree.is_sample(name):
            tree.images.append(file_sample(source, entry.path))
        else:
            other = file_sample(source, entry.path)
            tree.others.append(other)
            if other.error and entry.is_symlink():
                tree.notes.append(f"{source} was passed over: {other.error}")
    return folders


def _list_archive(
    path: Path, prefix: str, index_dir: Path | None, limits: Limits, tree: Tree
) -> None:
    look, depth = partial(_archive_kind, path), limits.max_archive_depth
    kind = indexed(path, str, look, index_dir)[0] if storage.is_url(path) else look()
    if kind == "zip":
        # The two settings discard cached listings that ignore the Unicode Path field or refuse
        # zstd.
        scan = partial(scan_zip, path)
        members, file_stamp = indexed(path, Members, scan, index_dir, "unicode paths", "zstd")
    elif kind == "tar":
        scan = partial(scan_plain_tar, path, depth)
        members, file_stamp = indexed(path, Members, scan, index_dir, depth)
    else:
        scan = partial(_scan_compressed_tar, path, index_dir, limits)
        members, file_stamp = indexed(path, Members, scan, index_dir, depth, limits.max_inflation)
    reader: Storage = "zip" if kind == "zip" else "span"
    location = os.fsencode(path)
    names = [prefix + name for name in members.names] if prefix else members.names
    shared = repeat(reader), repeat(location), repeat(file_stamp)
    samples = list(map(Sample, names, *shared, members.offsets, members.sizes, members.details))
    if (size := members.decompressed_size) is not None:
        unpacking = decompression(path, file_stamp, size, index_dir)
        for sample in samples:
            sample.unpacking = unpacking
    for place in members.faulty:
        samples[place].error = members.details[place]
    for sample in samples:
        (tree.images if tree.is_sample(sample.source) else tree.others).append(sample)
    tree.folders = [prefix + folder for folder in members.folders]
    tree.inner_tars, tree.hidden, tree.notes = members.inner_tars, members.hidden, members.notes


def _scan_compressed_tar(path: Path, index_dir: Path | None, limits: Limits) -> Members:
    """List a compressed tar. The one pass that this needs also makes the copy that jobs read."""
    location, status = os.fsencode(path), path.stat()
    if not _starts_a_tar(decompressed_start(location, limits)[:BLOCK]):
        raise UserError(f"{path} is damaged, or what it decompresses to is not a tar")

    def scan(copy: Copy) -> Members:
        members = scan_tar(path, copy.read, copy.size, limits.max_archive_depth)
        members.decompressed_size = copy.size
        return members

    unpacking = decompression(path, stamp(status), status.st_size, index_dir)
    return use_copy(unpacking, location, partial(decompress, location, stamp(status), limits), scan)


def _starts_a_tar(block: bytes) -> bool:
    return is_tar_header(block) or block == bytes(BLOCK)


def _archive_kind(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path} is neither a folder nor a regular file")
    with path.open("rb") as file:
        start = file.read(BLOCK)
    if _starts_a_tar(start):
        return "tar"
    if is_compressed(start):
        return "compressed tar"
    if start.startswith(b"PK") or has_end_record(path):
        return "zip"
    cause = next(cause for sign, cause in _NO_ARCHIVES.items() if re.match(sign, start, re.DOTALL))
    raise UserError(f"{path} {cause}")
