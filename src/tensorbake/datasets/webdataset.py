"""WebDataset shards: tars in which the files of a sample share a name, up to its first dot."""

from collections import Counter
from pathlib import Path

from tensorbake.datasets import Context
from tensorbake.datasets._classes import name_groups, number_names
from tensorbake.datasets._common import reject, reporting_os_errors
from tensorbake.datasets._images import ImageDataset, Text
from tensorbake.datasets._parts import Parts, find_parts
from tensorbake.datasets._table_labels import whole_number
from tensorbake.errors import BadSample, UserError
from tensorbake.sources import SampleReader
from tensorbake.sources.files import Files
from tensorbake.sources.index import indexed
from tensorbake.sources.names import TAR_SUFFIXES, is_image, one_form_of_each
from tensorbake.sources.sample import Listing, Sample
from tensorbake.sources.text import parse_json
from tensorbake.sources.tree import Tree, list_tree, unreadable
from tensorbake.support.wording import printable, some_of

Group = dict[str, Sample]  # the members that share a key, by their extensions
ANNOTATIONS = ("cls", "txt", "json")
_FIELD = "json."
_MAX_VALUE_BYTES = 1 << 20


class Dataset(ImageDataset, frozen=True, kw_only=True):
    """`image`, `label` and `text` are members' extensions, or `json.NAME` for a field in JSON."""

    image: Text | None = None
    label: Text | None = None
    text: Text | None = None

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        return find_shards(self.path).splits()

    def list_split(self, split: str | None, context: Context) -> Listing:
        parts = find_shards(self.path)
        shards, notes = parts.of_split(split)
        whole, groups = Tree(parts.root, notes=notes), {}
        for shard in shards:
            tree = list_tree(shard, context.index_dir, context.limits, f"{parts.name_of(shard)}/")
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
                    _add_text(sample, text)
                    samples.append(sample)
                    labels.append(cell)
        _add_labels(samples, labels, self.label or "cls")
        if self.label and not any(labels):
            raise UserError(f"{self.path}: no sample has `{self.label}` (the dataset's `label`)")
        if self.text and not any(sample.extra for sample in samples):
            raise UserError(f"{self.path}: no sample has `{self.text}` (the dataset's `text`)")
        passed_over = whole.hidden + len(every) - len(samples)
        samples = self.choose(samples, whole, Files(parts.root, context.index_dir, context.limits))
        names = number_names(sample.label for sample in samples)
        name_groups(samples, names)
        return Listing(samples, names, passed_over, whole.notes)

    def _image_extension(self, pictures: list[str], groups: list[Group]) -> str | None:
        """None where each sample's image is its one member with a plain suffix, such as `jpg`."""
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
            raise UserError(
                f"{self.path}: its samples have several images: {some_of(pictures)}. Set the "
                "dataset's `image` to the main one. The others become its partners."
            )
        return None


def find_shards(path: str | None) -> Parts:
    parts = find_parts(path, TAR_SUFFIXES, "tar")
    return parts._replace(files=one_form_of_each(parts.files))


def group_members(tree: Tree) -> dict[str, Group]:
    """In the shard's own order."""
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
    """None for a file that belongs to no sample, such as a licence."""
    extension = image or next((n for n in group if "." not in n and is_image(f".{n}")), "")
    path = next(iter(group.values())).path
    if not extension or not (sample := group.get(extension)):
        if group.keys().isdisjoint((*ANNOTATIONS, *partners.values())):
            return None
        sample = unreadable(key, path, f"it has no image, only {some_of(group)}")
    if partners:
        sample.partners = {
            name: group.get(own) or unreadable(f"{key}.{own}", path, "no such file in the shard")
            for name, own in partners.items()
        }
    return sample


def _values(
    shard: Path, groups: dict[str, Group], name: str, context: Context
) -> list[bytes | None]:
    """What each sample has under an extension, or in a field of its JSON."""
    field = name.removeprefix(_FIELD) if name.startswith(_FIELD) else None
    members = [group.get("json" if field else _extension(name)) for group in groups.values()]

    def read(reader: SampleReader, member: Sample) -> bytes | None:
        if member.size > _MAX_VALUE_BYTES:
            raise UserError(f"{shard}: {member.source} is over 1 MB, too large for a label or text")
        try:
            data = reader.read(member)
        except BadSample:
            return None
        if field is None:
            return data
        try:
            value = parse_json(data, dict, member.source).get(field)
        except UserError:
            return None
        return None if value is None else str(value).encode()

    def scan() -> list[bytes | None]:
        with SampleReader(context.limits) as reader:
            return [read(reader, member) if member else None for member in members]

    if not any(members):
        return [None] * len(members)
    return indexed(shard, list[bytes | None], scan, context.index_dir, name)[0]


def _add_text(sample: Sample, text: bytes | None) -> None:
    try:
        sample.extra = None if text is None else {"text": text.decode()}
    except UnicodeDecodeError:
        reject(sample, "its text is not UTF-8")


def _add_labels(samples: list[Sample], cells: list[bytes | None], name: str) -> None:
    """If any sample has a label, each needs one."""
    texts = {cell: cell.decode(errors="replace").strip() for cell in set(cells) if cell is not None}
    numbers = {cell: whole_number(text) for cell, text in texts.items()}
    for sample, cell in zip(samples, cells, strict=True) if texts else ():
        sample.label = None if cell is None else numbers[cell]
        if sample.label is None and sample.reader != "unreadable":
            if cell is None:
                reject(sample, f"it has no `{name}`, as other samples have")
            else:
                reject(
                    sample, f"its `{name}` is `{printable(texts[cell]):.40}`, not a whole number"
                )
