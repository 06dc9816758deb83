"""Orders of samples. None depends on how the files were listed, packed or laid out."""

from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

from tensorbake.samples import Sample, file_name


def by_class(samples: Iterable[Sample]) -> list[Sample]:
    """torchvision's ImageFolder order: class, then folder, then file name, by code point."""

    # NUL sorts first, so one string compares as the tuple would, and several times faster.
    def key(sample: Sample) -> str:
        folder, _, name = sample.source.rpartition("/")
        return f"{sample.group}\0{folder}\0{name}"

    return sorted(samples, key=key)


def by_name(samples: Iterable[Sample]) -> list[Sample]:
    return sorted(samples, key=lambda sample: f"{file_name(sample)}\0{sample.source}")


def seeded_rank(text: str, seed: int) -> int:
    return xxh3_64_intdigest(text.encode(), seed)


def shuffled(samples: Iterable[Sample], seed: int) -> list[Sample]:
    """Sort by a seeded hash of each name.

    Unlike a generator's permutation, this is the same in every Python and numpy, and adding or
    removing a sample keeps the others in their order.
    """
    return sorted(samples, key=lambda s: seeded_rank(f"{s.group}/{file_name(s)}", seed))
