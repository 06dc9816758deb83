"""Find the samples that a name in a list or annotation file stands for."""

from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from tensorbake.samples import Sample, file_name


class NameIndex:
    """Finds samples by their path, by the end of it, or by a longer path that ends with it.

    The suffix may be left out. The folders that both the name and the path give must agree, so
    `dog/1.jpg` never finds `cat/1.jpg`. Accents match in either Unicode form, as macOS stores them
    decomposed.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._by_file_name: dict[str, list[Sample]] = defaultdict(list)
        for sample in samples:
            name = normalize("NFC", file_name(sample))
            self._by_file_name[name].append(sample)
            if stem := name.rpartition(".")[0]:
                self._by_file_name[stem].append(sample)
        self._namesakes: dict[str, _Namesakes] = {}

    def find(self, name: str) -> list[Sample]:
        """The samples that `name` could stand for. More than one means that it is ambiguous."""
        found = self._find(name)
        return found if found or "\\" not in name else self._find(name.replace("\\", "/"))

    def at(self, path: str) -> list[Sample]:
        """Like `find`, but `path` must have all of the sample's folders."""
        *folders, last = normalize("NFC", path).split("/")
        return self._of(last).by_folders.get(tuple(folders), [])

    def with_file_name(self, name: str) -> list[Sample]:
        """The samples with the file name of `name`, whatever their folders."""
        return self._by_file_name.get(
            normalize("NFC", name.replace("\\", "/").rpartition("/")[2]), []
        )

    def _find(self, name: str) -> list[Sample]:
        *folders, last = normalize("NFC", name).removeprefix("./").split("/")
        samples = self._by_file_name.get(last, [])
        return self._of(last).find(tuple(folders)) if folders or len(samples) > 1 else samples

    def _of(self, name: str) -> "_Namesakes":
        if len(samples := self._by_file_name.get(name, [])) < 2:
            return _Namesakes(samples)
        if name not in self._namesakes:
            self._namesakes[name] = _Namesakes(samples)
        return self._namesakes[name]


class _Namesakes:
    """The samples that share a file name, by folder. Every class may have a `1.jpg`."""

    def __init__(self, samples: list[Sample]) -> None:
        self.by_folders: dict[tuple[str, ...], list[Sample]] = defaultdict(list)
        self._by_last_folders: dict[tuple[str, ...], list[Sample]] = defaultdict(list)
        self._by_group: dict[tuple[str, ...], list[Sample]] = defaultdict(list)
        for sample in samples:
            folders = tuple(normalize("NFC", sample.source).split("/")[:-1])
            self.by_folders[folders].append(sample)
            self._by_group[sample.group,].append(sample)
            for start in range(1, len(folders) + 1):
                self._by_last_folders[folders[start:]].append(sample)

    def find(self, folders: tuple[str, ...]) -> list[Sample]:
        if found := self.by_folders.get(folders) or self._by_last_folders.get(folders):
            return found
        for start in range(1, len(folders) + 1):
            if found := self.by_folders.get(folders[start:]):
                return found
        return self._by_group.get(folders[-1:], []) if folders[-1] else []
