"""COCO and datasets in its form: their images, each with its `image_id`, or their boxes."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree, file_at
from tensorbake.datasets import Context, declared_file
from tensorbake.datasets.coco.annotations import (
    Annotation,
    CocoDocument,
    CocoImages,
    Image,
    Kept,
    category_ids,
    file_in,
    match_ids,
    read_detections,
    read_document,
    usable_boxes,
)
from tensorbake.datasets.coco.layout import find_annotations, find_splits, zip_of_annotations
from tensorbake.datasets.coco.objects import read_objects
from tensorbake.datasets.images import ImageDataset, Text
from tensorbake.datasets.named import named_listing
from tensorbake.datasets.splits import Place, choose_split, split_named, wrappers
from tensorbake.errors import Undecided, UserError
from tensorbake.samples import Listing, Sample, bad_sample, file_name
from tensorbake.samples.name_index import NameIndex
from tensorbake.samples.names import confine, existing_path, is_picture
from tensorbake.samples.objects import DetectionTruth
from tensorbake.support.wording import some_of

_NUMBERED = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{1,18})\.[A-Za-z]+")
_OFFICIAL = re.compile(r"(?:COCO_[a-z]+\d{4}_)?\d{12}\.jpg")


class CocoDataset(ImageDataset, frozen=True, kw_only=True):
    """Images with annotations in COCO's format."""

    annotations: str | None = None
    """A COCO JSON file, or `annotations_trainval2017.zip`."""
    samples: Literal["images", "annotated", "boxes"] = "images"
    """One sample for each image, for each image that has an annotation, or for each box."""
    categories: Text | int | Annotated[list[Text | int], Meta(min_length=1)] | None = None
    """Keeps only the annotations of these categories, by name or id, and the images that have
    one."""
    detections: Text | None = None
    """For boxes: a detector's results file, whose boxes replace the annotations'. `annotation_id`
    is then a result's position from 1, and the manifest has its `score`."""
    min_score: float | None = None
    """For boxes: leaves out the detections that score lower."""
    keep: list[Kept] = field(default_factory=list)
    """For boxes: which of those that pose scripts leave out to keep after all."""
    box_order: Literal["annotations", "images"] = "annotations"
    """For boxes: `images` goes image by image, as HRNet's and MMPose's loaders do."""

    def __post_init__(self) -> None:
        of_boxes = self.detections or self.keep or self.box_order != "annotations"
        if of_boxes and self.samples != "boxes":
            raise ValueError("`detections`, `keep` and `box_order` need `samples: boxes`")
        if self.min_score is not None and not self.detections:
            raise ValueError("`min_score` needs `detections`")

    def find_splits(self, context: Context) -> Iterable[str]:
        return self._places(self.files(context))

    def _places(self, files: Files) -> dict[str, Place]:
        """Find the splits. Deeper folders are not searched if `annotations` picks the images."""
        is_at_top = not files.is_folder and any(
            map(split_named, files.folders(wrappers(files)[-1]))
        )
        return find_splits(files, search=self.annotations is None or is_at_top)

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.files(context)
        tree, file = self._images_and_annotations(split, files, context)
        if file:
            context.used(file)
        if file and (self.annotations or "").rpartition("/")[2] != file_name(file):
            context.chose(f"reading the annotations in {file.source}")
        if self.samples == "images" and self.categories is None:
            if file and self.annotations is not None:
                return self._declared_images(file, tree, files, context)
            return self._present_images(file, tree, files, context)
        if file:
            document = read_document(file, files, CocoDocument, context)
        else:
            document = CocoDocument(_numbered_images(tree.images))
        where = files.describe(file) if file else str(self.detections)
        return self._by_annotations(document, where, tree, files, context)

    def objects(
        self, split: str | None, lines: Sequence[Mapping[str, Any]], context: Context
    ) -> DetectionTruth:
        files = self.files(context)
        _, file = replace(self, samples="annotated")._images_and_annotations(split, files, context)
        assert file
        return read_objects(file, files, lines, self._wanted_categories)

    @property
    def _wanted_categories(self) -> list[int | str]:
        given = self.categories
        return [] if given is None else given if isinstance(given, list) else [given]

    def _images_and_annotations(
        self, split: str | None, files: Files, context: Context
    ) -> tuple[Tree, Sample | None]:
        place = Place()
        if places := self._places(files):
            place = places[split := choose_split(split, places, files.root)]
        tree = place.tree(files)
        if not any(is_picture(other.source) for other in tree.others):
            tree.listing()  # raises if there are no images
        return tree, self._annotation_file(tree, place, split, bool(places), files, context)

    def _annotation_file(
        self,
        tree: Tree,
        place: Place,
        split: str | None,
        has_splits: bool,
        files: Files,
        context: Context,
    ) -> Sample | None:
        split = split and (split_named(split) or split)
        if self.annotations is not None:
            return file_in(existing_path(self.annotations, "annotations"), split or "val", context)
        needs_file = self.samples != "images" or self.categories is not None
        names = [file_name(image) for image in tree.images]
        has_own = any(other.source.lower().endswith(".json") for other in tree.others)
        is_official = all(map(_OFFICIAL.fullmatch, names)) and len(set(names)) == len(names)
        if is_official and not needs_file and not has_own:
            return None
        found = find_annotations(tree, place, split if has_splits else None, files, context)
        if self.samples != "boxes" or self.detections:
            found = [file for file in found if file_name(file).startswith("instances_")] or found
        if len(found) == 1:
            return found[0]
        if not found and needs_file and (zipped := zip_of_annotations(files, split)):
            return file_in(zipped, split or "val", context)
        sources = some_of([file.source for file in found])
        answers: list[dict[str, object]] = [
            {"annotations": os.fsdecode(file.path)} for file in found if file.reader == "file"
        ]
        if needs_file and (found or not self.detections):
            cause = f"could be any of {sources}" if found else "were not found"
            advice = "Set the dataset's `annotations`."
            raise Undecided(f"{files.root}: its annotations {cause}. {advice}", answers)
        if found:
            cause = f"ids come from the file names. `annotations` can be {sources}"
            context.doubt(Undecided(cause, answers))
        return None

    def _declared_images(self, file: Sample, tree: Tree, files: Files, context: Context) -> Listing:
        where = files.describe(file)
        images = read_document(file, files, CocoImages, context).images
        named = _find_images(images, tree, where)
        if missing := _missing_note(images, named):
            if self.include is None or not named:
                raise UserError(f"{where} does not match {tree.root}\n  {missing}")
            tree.notes.append(f"warning: {missing}")
        return named_listing(self.choose([*named.values()], tree, files), tree, file.source)

    def _present_images(
        self, file: Sample | None, tree: Tree, files: Files, context: Context
    ) -> Listing:
        """List every image that is present.

        An annotation file that was found, but not named in the config, only supplies ids and an
        order.
        """
        named: dict[int | str, Sample] = {}
        if file:
            images = read_document(file, files, CocoImages, context).images
            named = _find_images(images, tree, files.describe(file))
            if named and (missing := _missing_note(images, named)):
                tree.notes.append(f"warning: by {file.source}, {missing}")
        tree.images = [*named.values(), *(image for image in tree.images if image.extra is None)]
        listing = self.choose_all(tree, files)
        if not file or not named:
            listing.notes += _set_ids_by_name(listing.samples)
        elif unnamed := [sample for sample in listing.samples if sample.extra is None]:
            sources = some_of([sample.source for sample in unnamed])
            listing.notes.append(f"warning: {file.source} gives no id to {sources}")
            for sample in unnamed:
                sample.extra = {"image_id": None}
        return listing

    def _by_annotations(
        self, document: CocoDocument, where: str, tree: Tree, files: Files, context: Context
    ) -> Listing:
        images = {image.id: image for image in document.images}
        present = _find_images(document.images, tree, where)
        annotations = self._wanted(document, where, files, context)
        if self.detections:
            where = self.detections
        if unknown := {repr(a.image_id) for a in annotations if a.image_id not in images}:
            raise UserError(f"{where} annotates images of unknown ids: {some_of(unknown)}")
        if self.samples == "boxes":
            annotations, notes = usable_boxes(annotations, images, self.keep, self.min_score, where)
            tree.notes += notes
        used = dict.fromkeys(annotation.image_id for annotation in annotations)
        if self.samples == "images" or self.box_order == "images":
            used = dict.fromkeys(id_ for id_ in images if id_ in used)
        if not used.keys() & present.keys():
            raise UserError(f"{where} has no annotations of the images in {tree.root}")
        if bare := {sample.source for id_, sample in present.items() if id_ not in used}:
            what = "boxes" if self.samples == "boxes" else "annotations"
            wanted = "" if self.categories is None else " of these `categories`"
            tree.notes.append(f"{len(bare):,} images have no {what}{wanted}: {some_of(bare)}")
            tree.images = [image for image in tree.images if image.source not in bare]
        found = {id_: present.get(id_) or _missing(images[id_], files) for id_ in used}
        chosen = self.choose(list(found.values()), tree, files)
        listing = named_listing(chosen, tree, where.rpartition("/")[2])
        if self.samples == "boxes":
            listing.samples = self._boxes(annotations, chosen)
        return listing

    def _wanted(
        self, document: CocoDocument, where: str, files: Files, context: Context
    ) -> list[Annotation]:
        annotations = document.annotations
        if self.detections:
            path = declared_file(files.root, self.detections, "detections")
            context.used(file_at(path))
            annotations = read_detections(path, context)
        match_ids(annotations, document)
        known = {category.id for category in document.categories}
        if known and (
            others := {
                str(a.category_id)
                for a in annotations
                if a.category_id not in known and a.category_id is not None
            }
        ):
            context.doubt(Undecided(f"{where} lists no categories of the ids {some_of(others)}"))
        if self.categories is None:
            return annotations
        ids = category_ids(self._wanted_categories, document.categories, where)
        return [annotation for annotation in annotations if annotation.category_id in ids]

    def _boxes(self, annotations: list[Annotation], images: list[Sample]) -> list[Sample]:
        by_id = {(image.extra or {})["image_id"]: image for image in images}
        annotations = [annotation for annotation in annotations if annotation.image_id in by_id]
        if self.box_order == "images":
            places = {id_: place for place, id_ in enumerate(by_id)}
            annotations.sort(key=lambda annotation: places[annotation.image_id])
        samples = []
        for annotation in annotations:
            extra: dict[str, object] = {
                "image_id": annotation.image_id,
                "annotation_id": annotation.id,
                "category_id": annotation.category_id,
            }
            if self.detections:
                extra["score"] = annotation.score
            box = tuple(annotation.bbox or ())
            samples.append(replace(by_id[annotation.image_id], box=box, extra=extra))
        return samples


def _number_in(sample: Sample) -> int | None:
    numbered = _NUMBERED.fullmatch(file_name(sample))
    return int(numbered[1]) if numbered else None


def _numbered_images(samples: list[Sample]) -> list[Image]:
    return [Image(id_, s.source) for s in samples if (id_ := _number_in(s)) is not None]


def _set_ids_by_name(samples: list[Sample]) -> list[str]:
    """Take each `image_id` from the file name. If any repeat, set none and return a warning."""
    ids = list(map(_number_in, samples))
    counts: Counter[int | None] = Counter(id_ for id_ in ids if id_ is not None)
    repeated = [s.source for s, id_ in zip(samples, ids, strict=True) if counts[id_] > 1]
    for sample, id_ in zip(samples, ids, strict=True):
        sample.extra = {"image_id": None if repeated else id_}
    if not repeated:
        return []
    return [
        "warning: no image gets an `image_id`, because the ids in the file names repeat: "
        f"{some_of(repeated)}. Set the dataset's `annotations`."
    ]


def _find_images(images: list[Image], tree: Tree, where: str) -> dict[int | str, Sample]:
    """Map each id to its sample, for the images that are present, in the annotation file's order.

    Also sets `image_id` in each sample's `extra`.
    """
    index = NameIndex((*tree.images, *(one for one in tree.others if is_picture(one.source))))
    found = [index.find(image.file_name) for image in images]
    if not any(found):  # The names may hold folders from another machine.
        found = [index.with_file_name(image.file_name) for image in images]
    samples: dict[int | str, Sample] = {}
    names: dict[int | str, str] = {}
    ids: dict[str, int | str] = {}
    for image, matches in zip(images, found, strict=True):
        if names.setdefault(image.id, image.file_name) != image.file_name:
            raise UserError(
                f"{where} gives the id {image.id} to both {names[image.id]} and {image.file_name}"
            )
        if len(matches) > 1:
            raise UserError(
                f"{where}: `{image.file_name}` could be any of "
                f"{some_of([match.source for match in matches])}. Set `path` to the right folder."
            )
        for sample in matches:
            if ids.setdefault(sample.source, image.id) != image.id:
                raise UserError(f"{where} gives two ids to {sample.source}")
            sample.extra = {"image_id": image.id}
            samples[image.id] = sample
    # A picture that the file names is a sample, whatever its suffix.
    tree.images += [other for other in tree.others if other.source in ids]
    tree.others = [other for other in tree.others if other.source not in ids]
    return samples


def _missing(image: Image, files: Files) -> Sample:
    name = confine(image.file_name.replace("\\", "/"))
    sample = bad_sample(name, bytes(files.root), "it is annotated, but there is no such image")
    return replace(sample, extra={"image_id": image.id})


def _missing_note(images: list[Image], present: dict[int | str, Sample]) -> str:
    missing = [image.file_name for image in images if image.id not in present]
    return f"{len(missing):,} annotated images are missing: {some_of(missing)}" if missing else ""


DATASET = CocoDataset
