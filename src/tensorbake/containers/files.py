"""Look into a folder or archive by path, without walking the parts that are not asked for."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tensorbake.containers.listings import indexed
from tensorbake.containers.reader import SampleReader
from tensorbake.containers.tree import Tree, file_sample, is_folder, list_tree, scan_folder
from tensorbake.errors import BadSample, UserError
from tensorbake.samples import Sample, bad_sample
from tensorbake.samples.names import confine, is_hidden, is_image, spell, unspell
from tensorbake.storage import Entry, as_path, is_url, lexists
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import read_record, write_record
from tensorbake.support.limits import Limits
from tensorbake.support.text import decode_text, read_text

_MAX_KEPT_BYTES = 64 << 20


class Files:
    """The files of a folder or archive, looked up by path.

    A `prefix` is empty, or a folder's path from the root with a `/` at its end. `archives` are read
    as if they were unpacked in the root. Files that are already there take precedence.
    """

    def __init__(
        self,
        root: Path,
        index_dir: Path | None,
        limits: Limits,
        archives: Sequence[Path] = (),
        is_sample: Callable[[str], bool] = is_image,
    ) -> None:
        self.root, self._location = root, os.fsencode(root)
        self.is_folder = root.is_dir()
        self._archives = list(archives) if self.is_folder else [root, *archives]
        self._index_dir = index_dir
        self._limits = limits
        self._is_sample = is_sample
        self.folders = functools.cache(self._folders)

    def _folders(self, prefix: str = "") -> list[str]:
        """The names of the visible folders directly in `prefix`, sorted."""
        names = {spell(entry.name) for entry in self._entries(prefix, only_folders=True)}
        return sorted(names | _directly_in(prefix, self._packed.folders))

    def names(self, prefix: str = "") -> list[str]:
        """The names of the visible files directly in `prefix`, sorted."""
        names = {spell(entry.name) for entry in self._entries(prefix) if not is_folder(entry)}
        return sorted(names | _directly_in(prefix, list(self._members)))

    def holds_images(self, prefix: str) -> bool:
        """Whether there is an image within a few levels of `prefix`. Stops at the first one."""
        if any(image.source.startswith(prefix) for image in self._packed.images):
            return True
        pending = [prefix]
        while pending:
            for entry in self._entries(folder := pending.pop()):
                if not is_folder(entry):
                    if self._is_sample(spell(entry.name)):
                        return True
                elif folder.count("/") < prefix.count("/") + 6:
                    pending.append(f"{folder}{spell(entry.name)}/")
        return False

    def find(self, name: str, depth: int) -> list[str]:
        """The prefixes, down to `depth` folders below the root, that hold a folder `name`."""
        found, level = [], [""]
        for _ in range(depth + 1):
            inner = {prefix: self.folders(prefix) for prefix in level}
            found += [prefix for prefix, folders in inner.items() if name in folders]
            # A folder with many subfolders holds classes or scenes, so it is not searched further.
            few = {p: folders for p, folders in inner.items() if len(folders) <= 20}
            level = [
                f"{p}{f}/" for p, folders in few.items() if name not in folders for f in folders
            ]
        return found

    def tree(self, prefix: str = "") -> Tree:
        """Everything in and below `prefix`, named from the root."""
        packed = self._packed.within(prefix)
        path = as_path(self._path(prefix))
        if not self.is_folder or not path.is_dir():
            return packed
        tree = self.tree_of(path, prefix)
        _add_new_files(packed, tree)
        return tree

    def tree_of(self, path: Path, prefix: str = "") -> Tree:
        """Everything in another folder or archive, with `prefix` before each name."""
        return list_tree(path, self._index_dir, self._limits, prefix, self._is_sample)

    def file(self, source: str) -> Sample:
        """The file at a path from the root. A missing file gives a bad sample."""
        name, path = confine(source), self._path(source)
        if self.is_folder:
            sample = file_sample(name, path)
        else:
            sample = bad_sample(name, path, "no such file in the archive")
        return self._members.get(source, sample) if sample.error else sample

    def text(self, sample: Sample) -> str:
        if sample.reader == "file" and not sample.error:
            return read_text(as_path(sample.path), self._limits)
        return decode_text(self.read(sample), self.describe(sample))

    def read(self, sample: Sample) -> bytes:
        """Read a file, and cache it if it is small and needs unpacking or downloading."""
        if (
            sample.error
            or not (sample.unpacking or is_url(sample.path))
            or sample.size > _MAX_KEPT_BYTES
        ):
            return self.read_once(sample)
        archive, place = as_path(sample.path), (sample.offset, sample.size)
        return indexed(archive, bytes, lambda: self.read_once(sample), self._index_dir, place)[0]

    def read_once(self, sample: Sample) -> bytes:
        """Read a file without caching it, for callers that cache what they parse from it."""
        try:
            with SampleReader(self._limits) as reader:
                return reader.read(sample)
        except BadSample as error:
            raise UserError(f"{self.describe(sample)}: {error}") from None

    def read_many(self, samples: list[Sample]) -> Iterator[bytes | BadSample]:
        """Read many small files, such as each image's labels.

        Files in object storage are cached together in one record.
        """

        def read(some: list[Sample]) -> Iterator[bytes | BadSample]:
            with SampleReader(self._limits) as reader:
                yield from reader.read_all(some)

        if not (self._index_dir and samples and is_url(self._location)):
            yield from read(samples)
            return
        folder = samples[0].source.rpartition("/")[0]  # Each split gets a separate record.
        record = self._index_dir / fingerprint("small files", 1, self._location, folder)
        keys = [fingerprint(one.path, one.stamp, one.offset, one.error) for one in samples]
        found: dict[str, bytes | BadSample] = {**(read_record(record, dict[str, bytes]) or {})}
        new = {key: one for key, one in zip(keys, samples, strict=True) if key not in found}
        found.update(zip(new, read(list(new.values())), strict=True))
        if not all(one.error for one in new.values()):
            with contextlib.suppress(OSError):
                write_record(record, {k: found[k] for k in keys if isinstance(found[k], bytes)})
        yield from map(found.__getitem__, keys)

    @staticmethod
    def describe(sample: Sample) -> str:
        """A file's path for a message. An archive's member is shown as `archive: member`."""
        is_member = sample.reader in ("zip", "span")
        return f"{spell(sample.path)}: {sample.source}" if is_member else spell(sample.path)

    @functools.cached_property
    def _packed(self) -> Tree:
        tree = Tree(self.root)
        for archive in self._archives:
            _add_new_files(self.tree_of(archive), tree)
        return tree

    @functools.cached_property
    def _members(self) -> dict[str, Sample]:
        return {sample.source: sample for sample in (*self._packed.images, *self._packed.others)}

    def _path(self, source: str) -> bytes:
        root = self._location
        path = os.path.join(root, source.encode())
        if "%" in source and not lexists(path):
            return os.path.join(root, unspell(source))
        return path

    def _entries(self, prefix: str, only_folders: bool = False) -> list[Entry]:
        path = self._path(prefix)
        if not self.is_folder or not as_path(path).is_dir():
            return []
        entries = filter(is_folder, scan_folder(path)) if only_folders else scan_folder(path)
        return [entry for entry in entries if not is_hidden(spell(entry.name))]


def _add_new_files(more: Tree, tree: Tree) -> None:
    if (more.images or more.others) and (tree.images or tree.others):
        present = {sample.source for sample in (*tree.images, *tree.others)}
        more.images = [image for image in more.images if image.source not in present]
        more.others = [other for other in more.others if other.source not in present]
    tree.extend(more)


def _directly_in(prefix: str, paths: list[str]) -> set[str]:
    inside = (path[len(prefix) :] for path in paths if path.startswith(prefix))
    return {name for name in inside if "/" not in name}
