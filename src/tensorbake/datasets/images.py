"""What every dataset of images has: the keys `include` and `partners`."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree
from tensorbake.datasets import BaseDataset, Context, refuse_devkit_order, reporting_os_errors
from tensorbake.errors import UserError
from tensorbake.samples import Basis, Listing, Sample, bad_sample
from tensorbake.samples.globs import Glob
from tensorbake.samples.names import existing_path, is_image, one_form_of_each, spell
from tensorbake.storage import names_in
from tensorbake.support.wording import counted, size_text, some_of

Text = Annotated[str, Meta(min_length=1)]
Texts = Text | Annotated[list[Text], Meta(min_length=1)]
# Maps an image's `source` to its partner's `source`.
PartnerRule = Callable[[str], str]


class Partner(Struct, frozen=True, forbid_unknown_fields=True):
    """The file whose path is the image's, after each of these replacements in turn."""

    # `--config` and YAML both read a piece such as `2017` as a number.
    replace: Annotated[dict[Text, str | int], Meta(min_length=1)]

    def __call__(self, source: str) -> str:
        for old, new in self.replace.items():
            source = source.replace(old, str(new))
        return source


class ImageDataset(BaseDataset, frozen=True, kw_only=True):
    """The base class of the kinds whose samples are images.

    A kind implements `find_splits` and `list_split`, which passes its samples to `choose`.
    """

    include: Texts | None = None
    """Keeps only the images whose path within the dataset matches one of these globs."""
    partners: dict[Text, Partner] | None = None
    """Further files of each sample, such as its mask, by name."""

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        return list(self.find_splits(context))

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        if self.kind != "imagenet":
            refuse_devkit_order(self.kind, context)
        listing = self.list_split(split, context._replace(basis=(basis := Basis())))
        listing.basis = basis
        listing.notes += [f"warning: {text}" for text, _ in basis.doubts]
        copies = {s.unpacking.copy: s.unpacking.size for s in listing.samples if s.unpacking}
        if size := sum(copies.values()):
            listing.notes.append(
                f"its images are unpacked into the cache, taking up to {size_text(size)}"
            )
        # Notes are stored, and a path in one need not be valid Unicode.
        for texts in (listing.notes, basis.choices):
            texts[:] = [spell(text.encode(errors="surrogateescape")) for text in texts]
        return listing

    def find_splits(self, context: Context) -> Iterable[str]:
        return ()

    def list_split(self, split: str | None, context: Context) -> Listing:
        raise NotImplementedError

    def files(self, context: Context, archives: Sequence[Path] = ()) -> Files:
        """The dataset's files. A file whose suffix `include` spells out counts as an image."""
        globs = self.globs()

        def is_named(name: str) -> bool:
            return is_image(name) or any(glob.names_outright(name) for glob in globs)

        root = existing_path(self.path)
        return Files(
            root, context.index_dir, context.limits, archives, is_named if globs else is_image
        )

    def globs(self) -> list[Glob]:
        return [Glob(pattern) for pattern in as_list(self.include)]

    def choose(
        self, samples: list[Sample], tree: Tree, files: Files, **rules: PartnerRule
    ) -> list[Sample]:
        """The samples that `include` admits, each with its partners.

        `rules` are the kind's built-in partner rules. Partners and excluded images are removed from
        `tree`, so that no note reports them as unused.
        """
        rules |= self.partners or {}
        if not samples or not (rules or self.include):
            return samples
        admits = self._admission(samples, tree)
        chosen = [sample for sample in samples if admits(sample.source)]
        taken = _add_partners(chosen, rules, tree, files)
        if samples is tree.images:
            chosen = [sample for sample in chosen if sample.source not in taken]
        _refuse_idle_rules(chosen, rules, samples[0], tree)
        left_out = {sample.source for sample in samples} - {sample.source for sample in chosen}
        taken |= {rule(s) for s in left_out - taken for rule in rules.values() if rule(s) != s}
        if left_out := left_out - taken:
            tree.notes.append(
                f"`include` leaves out {counted(len(left_out), 'image')}: {some_of(left_out)}"
            )
        tree.images = [s for s in tree.images if s.source not in taken and admits(s.source)]
        tree.others = [s for s in tree.others if s.source not in taken]
        return chosen

    def choose_all(self, tree: Tree, files: Files, **rules: PartnerRule) -> Listing:
        """Like `choose`, with every image in `tree` as a sample."""
        tree.images = self.choose(tree.images, tree, files, **rules)
        return tree.listing()

    def _admission(self, samples: list[Sample], tree: Tree) -> Callable[[str], bool]:
        """A function that tells whether `include` matches a source.

        The globs start at the root. If nothing matches, they start inside a folder that holds all
        the samples.
        """
        if not (globs := self.globs()):
            return lambda source: True
        shared = shared_folder({sample.source.rpartition("/")[0] for sample in samples})
        for start in (0, *(place + 1 for place, mark in enumerate(shared) if mark == "/")):

            def admits(source: str, start: int = start) -> bool:
                return any(glob.matches(source[start:]) for glob in globs)

            if any(admits(sample.source) for sample in samples):
                return admits
        raise UserError(
            f"`include: {self.include}` matches no image in {tree.root}, whose paths are like "
            f"{samples[0].source}. `*` stays within a folder, and `**/` stands for any folders."
        )


def as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def archives_in(folder: Path, pattern: str) -> list[Path]:
    """The files in `folder` that match `pattern`, with one form of each archive."""
    paths = (folder / name for name in names_in(folder) if re.fullmatch(pattern, name))
    return one_form_of_each(path for path in paths if path.is_file())


def shared_folder(folders: set[str]) -> str:
    shared = "" if "" in folders else posixpath.commonpath(list(folders))
    return shared and f"{shared}/"


def _add_partners(
    samples: list[Sample], rules: dict[str, PartnerRule], tree: Tree, files: Files
) -> set[str]:
    """Give each sample its partners, and return the partners' sources."""
    if not rules:
        return set()
    present = {sample.source: sample for sample in (*tree.images, *tree.others)}
    taken = set()
    for sample in samples:
        sample.partners = dict(sample.partners or {})
        for name, rule in rules.items():
            if (source := rule(sample.source)) == sample.source:
                partner = bad_sample(source, sample.path, "`replace` leaves the path as it is")
            else:
                found = present.get(source) or files.file(source)
                # A copy, because the same file may be a sample too, with partners of its own.
                partner = replace(found, group="", label=None, extra=None, partners=None)
                taken.add(source)
            sample.partners[name] = partner
    return taken


def _refuse_idle_rules(
    samples: list[Sample], rules: dict[str, PartnerRule], example: Sample, tree: Tree
) -> None:
    if not samples:
        raise UserError(f"every image in {tree.root} is the partner of another. Set `include`.")
    for name, rule in rules.items():
        if all(rule(sample.source) == sample.source for sample in samples):
            raise UserError(
                f"partners.{name}: `replace` changes no image's path. Paths start inside "
                f"{tree.root}, as {example.source} does."
            )
