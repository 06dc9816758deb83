"""Find each ImageNet image's wnid. Every source that knows it must give the same one."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tensorbake.datasets.imagenet.devkit import NAME, Devkit, packaged_classes
from tensorbake.datasets.imagenet.label_table import (
    WNID,
    closing_wnid,
    image_key,
    plain_name,
    read_label_table,
)
from tensorbake.errors import UserError
from tensorbake.samples import Listing, Sample, file_name
from tensorbake.samples.name_index import NameIndex
from tensorbake.support.wording import some_of
from tensorbake.tables.columns import Column

KAGGLE_LABELS = "LOC_val_solution.csv"
_FOLDERS = "the class folders"


class LabelSource(NamedTuple):
    """The wnid that one source of labels gives each sample, in listing order, or "" if none."""

    title: str
    wnids: list[str]
    rows: int = 0  # how many images a table names, present or not
    column: str = ""  # for a table, the column that holds the labels


def sources_in_paths(samples: list[Sample]) -> list[LabelSource]:
    """The labels that paths give: class folders, and wnids at the end of file names."""
    by_folder: dict[str, str] = {}
    folders, endings = [], []
    for sample in samples:
        folder, _, name = sample.source.rpartition("/")
        if (wnid := by_folder.get(folder)) is None:
            wnid = by_folder[folder] = next(filter(WNID.fullmatch, folder.split("/")), "")
        folders.append(wnid)
        endings.append(closing_wnid(name.rpartition(".")[0]) if "_n" in name else "")
    sources = [LabelSource(_FOLDERS, folders), LabelSource("the ends of the file names", endings)]
    return [source for source in sources if any(source.wnids)]


def source_of_table(
    text: str,
    where: str,
    samples: list[Sample],
    image: Column | None = None,
    label: Column | None = None,
) -> LabelSource:
    """The labels in a table. Rows match images by file name, and by folder if names repeat."""
    stand_ins = (
        Sample(f"{plain_name(s.source)}.jpg", "file", b"", n) for n, s in enumerate(samples)
    )
    index, order = NameIndex(stand_ins), sorted(packaged_classes().wnids)

    def places(name: str) -> list[int]:
        found = index.with_file_name(name := f"{plain_name(name)}.jpg")
        return [one.stamp for one in (index.find(name) if found[1:] else found)]

    rows, column = read_label_table(text, where, order, lambda n: bool(places(n)), image, label)
    wnids, absent = [""] * len(samples), set()
    for line, name, wnid in rows:
        if len(found := places(name)) > 1:
            sources = some_of([samples[place].source for place in found])
            raise UserError(f"{where}, line {line}: {name} could be any of {sources}")
        if not found:
            absent.add(plain_name(name))
        elif wnids[found[0]] not in ("", wnid):
            raise UserError(f"{where}, line {line}: {name} already has another label")
        else:
            wnids[found[0]] = wnid
    return LabelSource(Path(where).name, wnids, len(wnids) - wnids.count("") + len(absent), column)


def source_of_devkit(devkit: Devkit, samples: list[Sample]) -> LabelSource:
    wnids = devkit.wnids_by_name()
    return LabelSource(
        "the devkit", [wnids.get(image_key(s.source), "") for s in samples], len(wnids)
    )


def note_absent_images(source: LabelSource) -> list[str]:
    if not 0 < (count := len(source.wnids) - source.wnids.count("")) < source.rows:
        return []
    return [f"only {count:,} of the {source.rows:,} images that {source.title} names are present"]


def group_samples(
    listing: Listing, sources: list[LabelSource], tables: list[str], root: Path
) -> list[LabelSource]:
    """Set each sample's group to its wnid, and return the label sources that were used.

    `tables` are the titles of the label files, for messages.
    """
    samples = listing.samples
    wnids = sources[0].wnids if sources else [""] * len(samples)
    for place, source in enumerate(sources[1:], 1):
        for earlier in sources[:place]:
            _refuse_disagreement(earlier, source, samples, root)
        wnids = [known or new for known, new in zip(wnids, source.wnids, strict=True)]
    in_class_folders = sources and sources[0].title == _FOLDERS and all(sources[0].wnids)
    if not in_class_folders and (numbered := _numbered_folders(samples, wnids, root)):
        for earlier in sources:
            _refuse_disagreement(earlier, numbered, samples, root)
        wnids = [known or new for known, new in zip(wnids, numbered.wnids, strict=True)]
        sources = [*sources, numbered]
    if misfiled := list(_group_by_training_name(samples, wnids)):
        listing.notes.append(
            f"warning: {len(misfiled):,} images are labelled with another class than the one that "
            f"their name starts with: {some_of(misfiled)}"
        )
    if not (unlabelled := [sample.source for sample in samples if not sample.group]):
        return sources
    if tables:
        cause, advice = f"{tables[0]} does not name them", ""
    else:
        cause = "there is no devkit beside them"
        advice = (
            f" Put {NAME}.tar.gz there, or set the dataset's `labels` to the devkit, a "
            f"val_label.txt or {KAGGLE_LABELS}. For images without labels, use `kind: folder` "
            "with `classes: none`."
        )
    raise UserError(
        f"{root}: {len(unlabelled):,} images are in no class folder, and {cause}: "
        f"{some_of(unlabelled)}.{advice}"
    )


def _group_by_training_name(samples: list[Sample], wnids: list[str]) -> Iterator[str]:
    """Set each sample's group to its wnid, or else to the wnid that starts its name.

    Yields the sources whose name starts with another wnid than their label.
    """
    for sample, wnid in zip(samples, wnids, strict=True):
        sample.group = wnid
        if wnid and sample.source.count(wnid) == 2:  # A shortcut for the usual `wnid/wnid_1.JPEG`.
            continue
        name = file_name(sample)
        if name[:9] != wnid and name[9:10] in "_." and WNID.fullmatch(name[:9]):
            if wnid:
                yield sample.source
            else:
                sample.group = name[:9]


def _numbered_folders(samples: list[Sample], known: list[str], root: Path) -> LabelSource | None:
    """The labels from folders that are named by number, as ImageNet-V2's are."""
    folders = [sample.source.rpartition("/")[0] for sample in samples]
    by_folder = {folder: _number_of(folder.split("/")) for folder in set(folders)}
    if not any(by_folder.values()):
        return None
    numbers = [by_folder[folder] for folder in folders]
    classes: dict[str, set[str]] = defaultdict(set)
    for number, wnid in zip(numbers, known, strict=True):
        if number and wnid:
            classes[number].add(wnid)
    # If a numbered folder mixes classes, the numbers are not labels.
    if any(len(wnids) > 1 for wnids in classes.values()):
        return None
    order = sorted(packaged_classes().wnids)
    if outside := {number for number in numbers if number and int(number) >= len(order)}:
        if all(known):
            return None
        raise UserError(
            f"{root} has numbered folders that are no labels from 0 to {len(order) - 1}: "
            f"{some_of(outside)}. For other classes, use `kind: folder` with `classes: numbers`."
        )
    return LabelSource(
        "the folders' numbers", [number and order[int(number)] for number in numbers]
    )


def _number_of(folders: list[str]) -> str:
    is_label = folders[-1].isdecimal() and not any(map(WNID.fullmatch, folders))
    return folders[-1] if is_label else ""


def _refuse_disagreement(
    one: LabelSource, other: LabelSource, samples: list[Sample], root: Path
) -> None:
    answers = zip(samples, one.wnids, other.wnids, strict=True)
    if not (disputed := [(s.source, a, b) for s, a, b in answers if a and b and a != b]):
        return
    advice = "Correct or remove one of them."
    # Detect a table of `ILSVRC2012_ID`s, from 0 or 1, that was read as indices into the sorted
    # wnids.
    by_id = packaged_classes().wnids
    places = {wnid: place for place, wnid in enumerate(sorted(by_id))}
    ids = {wnid: place for place, wnid in enumerate(by_id)}
    for wrong, right, source in ((1, 2, one), (2, 1, other)):
        shifts = {places.get(d[wrong], -9999) - ids.get(d[right], 9999) for d in disputed}
        if shifts in ({0}, {1}):
            advice = (
                f"The numbers in {source.title} look like devkit order, but must be places among "
                "the sorted wnids. Leave out `labels`; for labels in devkit order, set the "
                "target's `label_order: devkit`."
            )
    raise UserError(
        f"{root}: {one.title} and {other.title} disagree on {len(disputed):,} images: "
        f"{some_of([source for source, _, _ in disputed])}. {advice}"
    )
