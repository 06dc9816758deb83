"""WebDataset shards: tars in which the files of a sample share a name, up to its first dot."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tensorbake.containers import SampleReader
from tensorbake.containers.listings import indexed
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.classes import name_groups, number_names, whole_number
from tensorbake.datasets.images import ImageDataset, Text
from tensorbake.datasets.parts import Parts, find_parts
from tensorbake.errors import BadSample, Undecided, UserError
from tensorbake.samples import Listing, Sample, bad_sample
from tensorbake.samples.names import TAR_SUFFIXES, is_image, one_form_of_each
from tensorbake.support.text import parse_json
from tensorbake.support.wording import printable, some_of

Group = dict[str, Sample]  # the members that share a key, by their extensions
ANNOTATIONS = ("cls", "txt", "json")
_FIELD = "json."
_MAX_VALUE_BYTES = 1 << 20


class _MemberText(NamedTuple):
    text: str | None = None
    error: str = ""


class ShardDataset(ImageDataset, frozen=True, kw_only=True):
    """WebDataset shards. The keys name members by their extension."""

    image: Text | None = None
    """The extension of the image. It is needed only where a sample has two, such as `jpg` and
    `png`."""
    label: Text | None = None
    """The extension of the label, which is a whole number. The default is `cls`. `json.NAME` is a
    field of the JSON member."""
    text: Text | None = None
    """The extension of the text, which is UTF-8 and is kept exactly. The default is `txt`. It also
    takes `json.NAME`."""

    def find_splits(self, context: Context) -> list[str]:
        return list(find_shards(self.path).splits)

    def list_split(self, split: str | None, context: Context) -> Listing:
        parts = find_shards(self.path)
        shards, notes = parts.of_split(split, context)
        files, whole, groups = context.files(parts.root), Tree(parts.root, notes=notes), {}
        for shard in shards:
            tree = files.tree_of(shard, f"{parts.name_of(shard)}/")
            groups[shard] = group_members(tree)
            whole.extend(tree)
        every = [group for own in groups.values() for group in own.values()]
        pictures = Counter(name for group in every for name in group if is_image(f".{name}"))
        declared = self._image_extension(list(pictures), every)
        partners = {_partner_name(name): name for name in sorted(pictures) if name != declared}
        if not declared:
            partners = {key: name for key, name in partners.items() if "." in name}

        samples, labels = [], []
        for shard, own in groups.items():
            cells = _values(shard, own, self.label or "cls", context)
            texts = _values(shard, own, self.text or "txt", context)
            for (key, group), cell, text in zip(own.items(), cells, texts, strict=True):
                if sample := _sample_of(key, group, declared, partners):
                    sample.error = sample.error or cell.error or text.error
                    sample.extra = None if text.text is None else {"text": text.text}
                    samples.append(sample)
                    labels.append(cell.text)
        _add_labels(samples, labels, self.label or "cls")
        has = {"label": any(labels), "text": any(sample.extra for sample in samples)}
        for key, name, default in (("label", self.label, "cls"), ("text", self.text, "txt")):
            if name and not has[key]:
                cause = next((f": {s.source}: {s.error}" for s in samples if s.error), "")
                raise UserError(
                    f"{self.path}: no sample has `{name}` (the dataset's `{key}`){cause}"
                )
            if has[key] and not name:
                context.chose(f"the {key}s are the `.{default}` members")
        if has["text"] and (bare := [s.source for s in samples if not s.extra and not s.error]):
            notes.append(f"warning: unlike the others, these have no text: {some_of(bare)}")
        passed_over = whole.hidden + len(every) - len(samples)
        samples = self.choose(samples, whole, files)
        names = number_names(sample.label for sample in samples)
        name_groups(samples, names)
        return Listing(samples, names, passed_over, whole.notes)

    def _image_extension(self, pictures: list[str], groups: list[Group]) -> str | None:
        """The main image's extension. None means each sample's one image with a plain suffix."""
        if self.image:
            if not any(_extension(self.image) in group for group in groups):
                raise UserError(
                    f"{self.path}: no sample has `{self.image}` (the dataset's `image`)"
                )
            return _extension(self.image)
        if len(pictures) == 1:
            return pictures[0]
        if not pictures:
            found = some_of({name for group in groups for name in group}) or "no members"
            raise UserError(f"{self.path} holds no images, but {found}")
        plain = {name for name in pictures if "." not in name}
        if not plain or any(len(plain.intersection(group)) > 1 for group in groups):
            raise Undecided(
                f"{self.path}: its samples have several images: {some_of(pictures)}. Set the "
                "dataset's `image` to the main one. The others become its partners.",
                [{"image": name} for name in pictures],
            )
        return None


def find_shards(path: str | None) -> Parts:
    parts = find_parts(path, TAR_SUFFIXES, "tar")
    parts = parts.only(one_form_of_each(parts.files))
    parts.refuse_several_sets("shards", is_same=lambda file: file)
    return parts


def group_members(tree: Tree) -> dict[str, Group]:
    """Group a shard's members by the key that they share, in the order of `tree`."""
    groups: dict[str, Group] = {}
    for member in (*tree.images, *tree.others):
        source = member.source
        dot = source.find(".", source.rfind("/"))
        key, extension = (source[:dot], source[dot + 1 :]) if dot > 0 else (source, "")
        groups.setdefault(key, {})[extension.lower()] = member
    return groups


def _extension(declared: str) -> str:
    return declared.lstrip(".").lower()


def _partner_name(extension: str) -> str:
    """`mask` for `mask.png`, and `png` for `png`."""
    return extension.rpartition(".")[0] or extension


def _sample_of(
    key: str, group: Group, image: str | None, partners: dict[str, str]
) -> Sample | None:
    """The sample for a group of members. None if the group is not a sample, such as a licence."""
    extension = image or next((n for n in group if "." not in n and is_image(f".{n}")), "")
    path = next(iter(group.values())).path
    if not extension or not (sample := group.get(extension)):
        if group.keys().isdisjoint((*ANNOTATIONS, *partners.values())):
            return None
        sample = bad_sample(key, path, f"it has no image, only {some_of(group)}")
    if partners:
        sample.partners = {
            name: group.get(own) or bad_sample(f"{key}.{own}", path, "no such file in the shard")
            for name, own in partners.items()
        }
    return sample


def _values(
    shard: Path, groups: dict[str, Group], name: str, context: Context
) -> list[_MemberText]:
    """Each sample's text from the member with the extension `name`, or from a JSON field."""
    field = name.removeprefix(_FIELD) if name.startswith(_FIELD) else None
    members = [group.get("json" if field else _extension(name)) for group in groups.values()]

    def parse(data: bytes | BadSample) -> _MemberText:
        if isinstance(data, BadSample):
            return _MemberText(error=f"its `{name}`: {data}")
        try:
            value = (
                data.decode() if field is None else parse_json(data, dict, "its JSON").get(field)
            )
        except UnicodeDecodeError:
            return _MemberText(error=f"its `{name}` is not UTF-8")
        except UserError as cause:
            return _MemberText(error=str(cause))
        if isinstance(value, list | dict):
            return _MemberText(error=f"its `{name}` is a list or an object, and not one value")
        return _MemberText(None if value is None else str(value))

    def scan() -> list[_MemberText]:
        present = [member for member in members if member]
        if large := next((one for one in present if one.size > _MAX_VALUE_BYTES), None):
            raise UserError(f"{shard}: {large.source} is over 1 MB, too large for a label or text")
        with SampleReader(context.limits) as reader:
            values = map(parse, reader.read_all(present))
            return [next(values) if member else _MemberText() for member in members]

    if not any(members):
        return [_MemberText()] * len(members)
    return indexed(shard, list[_MemberText], scan, context.index_dir, name, "with errors")[0]


def _add_labels(samples: list[Sample], cells: list[str | None], name: str) -> None:
    """Set the labels. If any sample has a label, a sample without one is bad."""
    numbers = {cell: whole_number(cell.strip()) for cell in set(cells) if cell is not None}
    for sample, cell in zip(samples, cells, strict=True) if numbers else ():
        sample.label = None if cell is None else numbers[cell]
        if cell is None:
            sample.error = sample.error or f"it has no `{name}`, as other samples have"
        elif sample.label is None and not sample.error:
            sample.error = f"its `{name}` is `{printable(cell.strip()):.40}`, not a whole number"


DATASET = ShardDataset
