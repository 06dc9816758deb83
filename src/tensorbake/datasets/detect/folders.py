"""The readings of pictures without annotations, whose paths give classes, splits and partners."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from os.path import splitext
from pathlib import Path
from typing import Any

from tensorbake.datasets.classes import is_number
from tensorbake.datasets.detect.inventory import DatasetReading, Inventory
from tensorbake.datasets.detect.pairs import MASKS, PICTURES, PartnerRule, words_of
from tensorbake.datasets.images import as_list, shared_folder
from tensorbake.datasets.splits import find_split_folders, split_in, split_named, wrappers
from tensorbake.samples.globs import Glob
from tensorbake.samples.names import is_image
from tensorbake.support.wording import some_of

_PART = re.compile(r"(?i)(.*[-_ ])?(images?|imgs?|data|part|batch|chunk|shard|fold)[-_ ]?\d+")
_UNLABELLED = {"classes": "none"}
_NOTHING_SHARED = "its splits share no folder"
_MAX_OFFERED = 6  # the most folders that are offered as datasets by themselves


def folder_readings(inventory: Inventory, pairings: list[PartnerRule]) -> Iterator[DatasetReading]:
    """The `folder` readings: first those with partners, then those with every picture a sample."""
    start = DatasetReading({"kind": "folder", "path": str(inventory.root)}, "")
    sure = [one for one in pairings if one.is_sure]
    possible = [one for one in pairings if not one.is_sure and one.likeness != "alike"]
    for own in _by_images(sure) or [[one] for one in possible]:
        doubt = "" if sure else f"{' and '.join(sorted(_first(own[0])))} could be a pair"
        for reading in _paired(start, own, inventory):
            yield reading._replace(doubt=doubt or reading.doubt)
    paired = {source for one in sure for pair in one.pairs.items() for source in pair}
    if 2 * len(paired) > len(inventory.pictures):
        return
    note = ""
    namesakes = [one for one in pairings if len({Path(path).stem for path in _first(one)}) == 1]
    if namesakes and not possible and not sure:
        note = f"{_example(namesakes[0])} have matching names, but do not look like a pair"
    if suffixes := {splitext(source)[1] for source in inventory.pictures if not is_image(source)}:
        start = start.with_keys({"include": ["**/*", *(f"**/*{s}" for s in sorted(suffixes))]})
    yield from _class_readings(start._replace(note=note), inventory.pictures, inventory)


def partner_keys(pairings: list[PartnerRule]) -> dict[str, Any]:
    partners: dict[str, Any] = {}
    for number, pairing in enumerate(pairings, 1):
        name = pairing.name if pairing.name not in partners else f"{pairing.name}{number}"
        partners[name] = {"replace": pairing.replace}
    return {"partners": partners}


def _example(pairing: PartnerRule) -> str:
    return " and ".join(_first(pairing))


def _first(pairing: PartnerRule) -> tuple[str, str]:
    return next(iter(pairing.pairs.items()))


def _by_images(pairings: list[PartnerRule]) -> list[list[PartnerRule]]:
    """Group the rules that give partners to the same images. A partner cannot have a partner."""
    taken = {partner for one in pairings for partner in one.pairs.values()}
    groups: list[list[PartnerRule]] = []
    for pairing in sorted(pairings, key=lambda one: -len(one.pairs)):
        rivals = (one for one in pairings if _first(one)[1] in pairing.pairs.values())
        is_roundabout = any(len(one.replace) < len(pairing.replace) for one in rivals)
        if is_roundabout or not taken.isdisjoint(pairing.pairs):
            continue
        same = (one for one in groups if not one[0].pairs.keys().isdisjoint(pairing.pairs))
        if (group := next(same, None)) is None:
            groups.append([pairing])
        elif all({*pairing.pairs.values()}.isdisjoint(one.pairs.values()) for one in group):
            group.append(pairing)
    return groups


def _paired(
    start: DatasetReading, pairings: list[PartnerRule], inventory: Inventory
) -> list[DatasetReading]:
    patterns = pairings[0].globs()
    globs, taken = list(map(Glob, patterns)), {p for one in pairings for p in one.pairs.values()}
    sources = [s for s in inventory.pictures if s not in taken and any(g.matches(s) for g in globs)]
    keys = {"include": patterns if patterns[1:] else patterns[0]} | partner_keys(pairings)
    reason = f"its images have partners, such as {_example(pairings[0])}"
    first, *others = _class_readings(start.with_keys(keys), sources, inventory)
    # Folders that each hold one sample, or one video, are not classes.
    is_one_each = len(sources) == len({source.rpartition("/")[0] for source in sources})
    unlabelled = first.with_keys(_UNLABELLED)._replace(reason=reason, doubt="")
    if is_one_each or first.doubt == _NOTHING_SHARED or "in class folders" not in first.reason:
        return [unlabelled]
    doubt = first.doubt or "the folders of its images could be classes, or scenes"
    found = [one._replace(reason=f"{reason}, and {one.reason}") for one in (first, *others[1:])]
    return [unlabelled._replace(doubt=doubt), *found]


def _class_readings(
    start: DatasetReading, sources: list[str], inventory: Inventory
) -> list[DatasetReading]:
    """The readings that differ in whether, and how, the folders of `sources` are classes.

    Folders are classes if several lie side by side, and nothing suggests another meaning.
    """
    folders = Counter(source.rpartition("/")[0] for source in sources)
    top, shared = wrappers(inventory.files)[-1], shared_folder(set(folders))
    root = "".join(
        f"{part}/" for part in takewhile(lambda p: p and not split_named(p), shared.split("/"))
    )
    if len(root) > len(top):
        start, top = start.with_keys({"root": root[:-1]}), root
    globs = [Glob(one) for one in as_list(start.settings.get("include"))]
    splits = set(find_split_folders(inventory.files, globs, None, top).names.values())
    start = start._replace(reason="it has folders of splits, and " * bool(splits))

    by_split: dict[str, Counter[tuple[str, ...]]] = {}
    for folder, count in folders.items():
        parts = f"{folder}/"[len(top) :].split("/")[:-1] if folder else []
        if (split := next((part for part in parts if part in splits), "")) or not splits:
            parts = [part for part in parts if part != split]
            parts = parts[1:] if split and parts[:1] == ["images"] and parts[1:] else parts
            by_split.setdefault(split, Counter())[tuple(parts)] += count
    labelled = [own for own in by_split.values() if any(own)]  # A test split may have no classes.
    paths = sum(labelled, Counter[tuple[str, ...]]())
    loose, names = paths.pop((), 0), {path[0] for path in paths}

    def reading(keys: dict[str, Any], reason: str, doubt: str = "") -> DatasetReading:
        return start.with_keys(keys)._replace(reason=start.reason + reason, doubt=doubt)

    if not names:
        return [reading({}, "its images lie in no class folders")]
    if len(names) == 1 and len({path[:2] for path in paths}) > 1:
        return [
            reading(_UNLABELLED, f"its images are in {min(names)}", "its folders could be classes")
        ]
    if len(names) == 1 or all(map(_PART.fullmatch, names)):
        return [reading(_UNLABELLED, f"its images are in {some_of(names)}, which is no class")]
    keys: dict[str, Any] = {"loose_images": "skip"} if loose else {}
    reason = "its images lie in class folders"
    if all(map(is_number, names)):
        keys["classes"] = "numbers"
        reason = (
            "its images lie in class folders whose names are numbers, which are taken as the "
            "labels (`classes: sorted` gives ImageFolder's labels)"
        )
    if not (doubt := _doubt(names, paths, labelled, loose)):
        return [reading(keys, reason)]
    found = [reading(keys, reason, doubt), reading(_UNLABELLED, "its folders may be no classes")]
    if (leaves := {path[-1] for path in paths}) != names and len(leaves) > 1:
        numbers = {"classes": "numbers" if all(map(is_number, leaves)) else "sorted"}
        found.append(
            reading(keys | numbers | {"class_from": "last"}, "its last folders may be the classes")
        )
        if len(leaves) < len(paths):
            whole = {"classes": "sorted", "class_from": "path"}
            found.append(reading(keys | whole, "each path of folders may be a class"))
    for name in sorted(names)[:_MAX_OFFERED]:
        if inside := [source for source in sources if source.startswith(f"{top}{name}/")]:
            alone = _class_readings(start, inside, inventory)[0]
            reason = f"{top}{name} may be a dataset by itself"
            found.append(alone._replace(reason=reason, doubt="", note=alone.doubt))
    return found


def _doubt(
    names: set[str],
    paths: Counter[tuple[str, ...]],
    splits: list[Counter[tuple[str, ...]]],
    loose: int,
) -> str:
    """A reason to doubt that the folders `names` are classes, or "" if there is none."""

    def is_a_role(name: str) -> bool:
        words = words_of(name) or {""}
        return bool(split_in(name, True)) or all(
            PICTURES.fullmatch(w) or MASKS.fullmatch(w) for w in words
        )

    roles = set(filter(is_a_role, names))
    classes = [{path[0] for path in own if path} for own in splits]
    if roles and 2 * len(roles) >= len(names):
        return f"{some_of(roles)} could name a part of the dataset, and not a class"
    if loose >= paths.total():
        return "most of its images lie in no folder"
    if len({path[:2] for path in paths}) >= 2 * len(names):
        deepest = sorted(paths, key=lambda path: (-len(path), path))[0]
        return f"its folders hold further folders, such as {'/'.join(deepest)}"
    # `is_even` is false if only some splits have a single folder, such as `test/unknown`.
    is_even = len({len(own) == 1 for own in classes}) == 1
    if len(classes) > 1 and is_even and sum(map(len, classes)) == len(names):
        return _NOTHING_SHARED
    if all(map(is_number, names)) and max(map(int, names)) > 10 * len(names):
        return "its folders' numbers are far apart"
    return ""
