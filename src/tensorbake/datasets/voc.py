"""PASCAL VOC as published: the images of a list in `ImageSets`, each with its mask."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.images import ImageDataset, Text, archives_in
from tensorbake.datasets.named import NamedFiles
from tensorbake.datasets.splits import choose_split, name_splits, split_named
from tensorbake.errors import BadSample, Undecided, UserError
from tensorbake.samples import Listing, Sample
from tensorbake.samples.names import TAR_SUFFIX, existing_path
from tensorbake.samples.objects import AnnotatedImage, AnnotatedObject, DetectionTruth
from tensorbake.support.wording import some_of
from tensorbake.tables.delimited import SPACES, DelimitedTable

_ARCHIVE = rf"VOC(trainval|test|2012test).*{TAR_SUFFIX}"
_LISTS = {"segmentation": "ImageSets/Segmentation/", "main": "ImageSets/Main/"}
_IMAGES = "JPEGImages"


class VocDataset(ImageDataset, frozen=True, kw_only=True):
    """Pascal VOC as published. A split is one of the lists in `ImageSets`."""

    year: int | None = None
    """Which year to read, where there are several."""
    task: Literal["segmentation", "main"] | None = None
    """Whose lists are the splits. The default is `segmentation`, if it has any."""
    masks: Text = "SegmentationClass"
    """The folder of the partner `mask`. Others are `SegmentationObject` and SBD's
    `SegmentationClassAug`. SBD's own `.mat` files are not read."""

    def find_splits(self, context: Context) -> list[str]:
        """The main splits. Overlapping lists, such as `trainval`, are served on request."""
        files = self.unpacked(context)
        lists = self._lists(files, self._top(files), self.task)
        return [split for split in lists if split_named(split)] or list(lists)[:1]

    def unpacked(self, context: Context) -> Files:
        return self.files(context, archives_in(existing_path(self.path), _ARCHIVE))

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.unpacked(context)
        top = self._top(files)
        lists = self._lists(files, top, self.task)
        wanted = split_named(split or "") or split or ""
        is_elsewhere = wanted not in lists and f"{split}.txt" in files.names(top + _LISTS["main"])
        if is_elsewhere:
            raise UserError(
                f"{files.root} has `{split}` only in {_LISTS['main']}, among the lists for "
                "detection and classification. Set the dataset's `task: main` to read it."
            )
        source = lists.get(wanted) or lists[choose_split(split, self.splits(context), files.root)]
        context.used(listed := files.file(source))
        finder, samples = NamedFiles(files), []
        for stem in _read_stems(listed, files):
            samples.append(files.file(f"{top}{_IMAGES}/{stem}.jpg"))
            if samples[-1].error and not (other := finder.find(f"{top}{_IMAGES}/{stem}")).error:
                samples[-1] = other
        if all(sample.error for sample in samples):
            raise UserError(f"{files.root}: none of the images of {source} is in {top}{_IMAGES}")

        def mask_of(image: str) -> str:
            stem = image.removeprefix(f"{top}{_IMAGES}/").rpartition(".")[0]
            return f"{top}{self.masks}/{stem}.png"

        tree = Tree(files.root)
        is_a_choice = self.task is None and _LISTS["segmentation"] in source
        if is_a_choice and files.names(top + _LISTS["main"]):
            context.chose(f"reading {source}; `task: main` reads the lists for detection")
        return Listing(self.choose(samples, tree, files, mask=mask_of), notes=tree.notes)

    def objects(
        self, split: str | None, lines: Sequence[Mapping[str, Any]], context: Context
    ) -> DetectionTruth:
        """The ground truth. Classes are the sorted names in all splits' annotation files."""
        files = self.unpacked(context)
        top = self._top(files)
        folder = f"{top}Annotations/"
        names = [name for name in files.names(folder) if name.lower().endswith(".xml")]
        read = {name[:-4]: files.file(folder + name) for name in names}
        texts = zip(read.items(), files.read_many(list(read.values())), strict=True)
        found = {stem: _parse_objects(data, files.describe(file)) for (stem, file), data in texts}
        classes = sorted({name for _, own in found.values() for name in own})
        images = []
        for line in lines:
            stem = line["source"].removeprefix(f"{top}{_IMAGES}/").rpartition(".")[0]
            if stem not in found:
                raise UserError(f"{files.root} has no {folder}{stem}.xml")
            image, own = found[stem]
            for one, name in zip(image.objects, own, strict=True):
                one.category = classes.index(name)
            image.instances = files.file(f"{top}SegmentationObject/{stem}.png")
            images.append(image)
        used = [*read.values(), *(image.instances for image in images if image.instances)]
        return DetectionTruth(list(enumerate(classes)), images, used)

    def _top(self, files: Files) -> str:
        """The prefix of the year's folder."""
        tops = find_years(files)
        if not tops:
            raise UserError(
                f"{files.root} is not PASCAL VOC: no folder has both {_IMAGES} and lists in "
                f"{' or '.join(_LISTS.values())}"
            )
        names = [top.rstrip("/") or files.root.name for top in tops]
        if self.year is not None:
            tops = [top for top, name in zip(tops, names, strict=True) if str(self.year) in name]
        if len(tops) != 1:
            advice = "`year`" if self.year is None else "`year` or `path` to one of them"
            raise Undecided(
                f"{files.root} holds {some_of(names)}. Set the dataset's {advice}.",
                [{"path": str(files.root / top)} for top in tops],
            )
        return tops[0]

    def _lists(self, files: Files, top: str, task: str | None) -> dict[str, str]:
        """The source of each split's list."""
        for folder in [top + _LISTS[one] for one in ([task] if task else _LISTS)]:
            if stems := [name[:-4] for name in files.names(folder) if name.endswith(".txt")]:
                others = sorted(stems, key=lambda stem: stem != "trainval")
                names = name_splits(filter(split_named, stems), files.root)
                names |= {stem: stem for stem in others if not split_named(stem)}
                return {split: f"{folder}{stem}.txt" for split, stem in names.items()}
        raise UserError(f"{files.root} has no lists of images in {folder}")


def find_years(files: Files) -> list[str]:
    tops = files.find(_IMAGES, depth=3)
    return [top for top in tops if any(files.names(top + lists) for lists in _LISTS.values())]


def _parse_objects(data: bytes | BadSample, where: str) -> tuple[AnnotatedImage, list[str]]:
    """An annotation file's objects, and the class name of each.

    VOC counts pixels from 1, and a box includes its last pixel.
    """
    from xml.etree import ElementTree

    if isinstance(data, BadSample):
        raise UserError(f"{where}: {data}")
    objects, names = [], []
    try:
        root = ElementTree.fromstring(data.strip(b"\r\n\t "))
        for number, element in enumerate(root.findall("object"), 1):
            corners = ("xmin", "ymin", "xmax", "ymax")
            x1, y1, x2, y2 = (float(element.findtext(f"bndbox/{one}", "")) for one in corners)
            is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
            box = [x1 - 1, y1 - 1, x2 - x1 + 1, y2 - y1 + 1]
            objects.append(AnnotatedObject(0, box, number, is_difficult=is_difficult))
            names.append(element.findtext("name", "").strip())
            if not names[-1]:
                raise ValueError("an object has no name")
        height, width = (float(root.findtext(f"size/{one}") or 0) for one in ("height", "width"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{where} is not a VOC annotation: {error}") from None
    return AnnotatedImage(objects, (height, width) if height and width else None), names


def _read_stems(file: Sample, files: Files) -> list[str]:
    """The image stems in a list.

    A class's list has a number after each stem. SBD's lists have two paths in place of the stem.
    """
    table = DelimitedTable(files.text(file), files.describe(file), separators=(SPACES,))
    names = [*table.titles, *(cells[0] for _, cells in table.bare_rows())]
    stems = [name.rpartition(f"{_IMAGES}/")[2].removesuffix(".jpg") for name in names]
    if not stems:
        raise UserError(f"{table.where} names no image")
    if len(set(stems)) < len(stems):
        repeated = [stem for stem, count in Counter(stems).items() if count > 1]
        raise UserError(f"{table.where} names images twice: {some_of(repeated)}")
    return stems


DATASET = VocDataset
