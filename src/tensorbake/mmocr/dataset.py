"""The images of a config's test sets."""

import os
from pathlib import Path

from tensorbake.containers.tree import file_sample
from tensorbake.datasets import BaseDataset, Context, refuse_devkit_order, reporting_os_errors
from tensorbake.datasets.ocr.annotations import Annotations, embedded_samples, read_annotations
from tensorbake.datasets.ocr.texts import TextEntry, TextKeys
from tensorbake.errors import UserError
from tensorbake.mmocr.evaluation import ImageSet, LineParser
from tensorbake.samples import Listing, Sample
from tensorbake.samples.names import confine, spell
from tensorbake.support.text import numbered_lines, read_text
from tensorbake.support.wording import some_of


class ConfigDataset(BaseDataset, frozen=True, kw_only=True):
    """The test images of the config at `path`. Sources are relative to their common folder."""

    sets: tuple[ImageSet, ...]
    notes: tuple[str, ...] = ()

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        listing = Listing([], notes=list(self.notes))
        found = [self._list_set(image_set, context, listing.notes) for image_set in self.sets]
        # The sources are still absolute paths. Make them relative to their common folder.
        everything = [sample for _, samples in found for sample in samples]
        folders = {folder for folder, _ in found} | {os.path.dirname(s.source) for s in everything}
        start = len(os.path.commonpath(list(folders)))
        unique: dict[str, Sample] = {}
        repeated = set()
        for sample in everything:
            sample.source = confine(spell(os.fsencode(sample.source[start:])))
            if unique.setdefault(sample.source, sample) is not sample:
                repeated.add(sample.source)
        if repeated:
            listing.notes.append(f"images that are listed again count once: {some_of(repeated)}")
        listing.samples = list(unique.values())
        return listing

    def _list_set(
        self, image_set: ImageSet, context: Context, notes: list[str]
    ) -> tuple[str, list[Sample]]:
        file = Path(image_set.annotations).absolute()
        if not file.exists():
            hint = " As in MMOCR, it is relative to the working directory."
            raise UserError(
                f"{self.path}: its test set's {file} does not exist."
                + ("" if os.path.isabs(image_set.annotations) else hint)
            )
        if image_set.columns and file.is_file():
            annotations, stamp = Annotations(_read_columns(file, image_set.columns, notes)), 0
        else:
            annotations, stamp = read_annotations(file, context, TextKeys())
        annotations.entries = _select(annotations.entries, image_set, file)
        if annotations.embedded:
            folder = os.path.normpath(file)
            return folder, embedded_samples(file, annotations, stamp, f"{folder}/")
        samples = []
        folder = os.path.join(os.getcwd(), image_set.folder)
        for name, extra in annotations.entries:
            path = os.path.join(folder, name)
            samples.append(file_sample(os.path.normpath(path), os.fsencode(path)))
            samples[-1].extra = extra
        if all(sample.error for sample in samples):
            names = [entry.name for entry in annotations.entries]
            raise UserError(
                f"none of the images that {file} names is in {folder}: {some_of(names)}"
            )
        return os.path.normpath(folder), samples


def _select(entries: list[TextEntry], image_set: ImageSet, file: Path) -> list[TextEntry]:
    if isinstance(image_set.indices, slice):
        entries = entries[image_set.indices]
    elif image_set.indices:
        try:
            entries = [entries[index] for index in image_set.indices]
        except IndexError:
            raise UserError(f"`indices` go past the {len(entries):,} images of {file}") from None
    if not (entries := entries[: int(len(entries) * image_set.share)]):
        raise UserError(f"the config takes no image from {file}")
    return entries


def _read_columns(file: Path, columns: LineParser, notes: list[str]) -> list[TextEntry]:
    """Split as the config's parser does, so that the texts are those that MMOCR scores against."""
    entries, cut = [], set()
    for number, line in numbered_lines(read_text(file)):
        fields = line.split(columns.separator)
        last = max(columns.name, columns.text or 0)
        if len(fields) <= last:
            raise UserError(
                f"{file}, line {number}: the config's parser expects {last + 1} fields separated "
                f"by {columns.separator!r}, not `{line:.80}`"
            )
        name = fields[columns.name]
        entries.append(
            TextEntry(name, None if columns.text is None else {"text": fields[columns.text]})
        )
        if columns.separator == " " and columns.text == last < len(fields) - 1:
            cut.add(name)
    if cut:
        notes.append(
            f"as in MMOCR, the texts in {file.name} end at their first space: {some_of(cut)}"
        )
    return entries
