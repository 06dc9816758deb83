"""Find the samples that a name in a list or annotation file stands for."""

from collections import defaultdict
from collections.abc import Iterable

from tensorbake.sources.sample import Sample, file_name


class NameIndex:
    """A name is a path, or its end, or a longer path that ends with it. The suffix may be left out.

    The folders that both give must agree, so that `dog/1.jpg` never finds `cat/1.jpg`.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._by_file_name: dict[str, list[Sample]] = defaultdict(list)
        for sample in samples:
            name = file_name(sample)
            self._by_file_name[name].append(sample)
            if stem := name.rpartition(".")[0]:
                self._by_file_name[stem].append(sample)
        self._namesakes: dict[str, _Namesakes] = {}

    def find(self, name: str) -> list[Sample]:
        """More than one result means that the name is ambiguous."""
        found = self._find(name)
        return found if found or "\\" not in name else self._find(name.replace("\\", "/"))

    def with_file_name(self, name: str) -> list[Sample]:
        """Whatever their folders."""
        return self._by_file_name.get(name.replace("\\", "/").rpartition("/")[2], [])

    def _find(self, name: str) -> list[Sample]:
        *folders, last = name.removeprefix("./").split("/")
        if not (samples := self._by_file_name.get(last)):
            return []
        if len(samples) == 1:
            return samples if not folders else _Namesakes(samples).find(tuple(folders))
        if last not in self._namesakes:
            self._namesakes[last] = _Namesakes(samples)
        return self._namesakes[last].find(tuple(folders))


class _Namesakes:
    """The samples of one file name, by folder. Every class may have a `1.jpg`."""

    def __init__(self, samples: list[Sample]) -> None:
        self._by_folders: dict[tuple[str, ...], list[Sample]] = defaultdict(list)
        self._by_last_folders: dict[tuple[str, ...], list[Sample]] = defaultdict(list)
        self._by_group: dict[tuple[str, ...], list[Sample]] = defaultdict(list)
        for sample in samples:
            folders = tuple(sample.source.split("/")[:-1])
            self._by_folders[folders].append(sample)
            self._by_group[sample.group,].append(sample)
            for start in range(1, len(folders) + 1):
                self._by_last_folders[folders[start:]].append(sample)

    def find(self, folders: tuple[str, ...]) -> list[Sample]:
        if found := self._by_folders.get(folders) or self._by_last_folders.get(folders):
            return found
        for start in range(1, len(folders) + 1):
            if found := self._by_folders.get(folders[start:]):
                return found
        return self._by_group.get(folders[-1:], []) if folders[-1] else []
