"""The names of the files of `bin` and `npy`, for each of a sample's tensors."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tensorbake.errors import suggest
from tensorbake.formats import Member
from tensorbake.formats._names import check_names
from tensorbake.formats._templates import OF_A_BATCH, OF_POSITION, Template, stem_of
from tensorbake.recipes.tensors import MAIN, TensorSet
from tensorbake.user_code import Call

if TYPE_CHECKING:
    from tensorbake.formats._name_function import NameFunction

NAMINGS = {"batch": "batch-{index:05d}", "stem": "{stem}", "name": "{name}", "prefix": "{prefix}"}
DESCRIPTIONS = ("manifest.jsonl", "skipped.jsonl", "checksums.xxh128", "provenance.json")


class TensorNames:
    """Names each tensor's file. In a template, `index` and `number` count files, not samples.

    The constructor raises ValueError for an invalid naming.
    """

    def __init__(
        self, tensors: TensorSet, naming: str | Call, folder: str, suffix: str, is_batched: bool
    ) -> None:
        self._tensors, self._naming, self._suffix = tensors, naming, suffix
        self._templates = {MAIN: self._parse(naming, "naming", is_batched)}
        self.folders = {MAIN: folder}
        for name, spec in tensors.specs.items():
            if name != MAIN:
                self.folders[name] = spec.folder or name
                if spec.naming:
                    key = f"tensors.{name}.naming"
                    self._templates[name] = self._parse(spec.naming, key, is_batched)
        templates = self._templates.values()
        self.functions = [one.function for one in templates if not isinstance(one, Template)]
        self._is_batched = is_batched
        self.uses_position = any(template.uses_position for template in templates)
        self.uses_labels = any(template.uses_labels for template in templates)
        self.uses_pixels = any(template.uses_pixels for template in templates)
        # Names that are plain numbers cannot collide.
        self.are_plain_numbers = (
            naming == "batch"
            and len(self._templates) == 1
            and len(set(self.folders.values())) == len(self.folders)
        )
        # Names that mix numbers with other fields may collide once a skipped sample shifts the
        # numbers.
        self.are_mixed = any(template.fields - OF_POSITION.keys() for template in templates)

    def identity(self) -> list[object]:
        """What decides the names, besides the key `naming`."""
        further = [(spec.folder, spec.naming) for spec in self._tensors.specs.values()]
        return [*further, *(function.identity for function in self.functions)]

    def check(self, names: Iterable[tuple[str, str]]) -> None:
        functions = ", ".join(function.call.function for function in self.functions)
        check_names(names, f"`naming` than {functions}" if functions else "`naming`")

    def stem(self, tensor: str, index: int, member: Member) -> str:
        """A file's name without its folder and suffix.

        A tensor with its own template takes the fields from its own source, which may be a partner.
        Any other tensor has the main tensor's name.
        """
        if tensor in self._templates and (source := self._tensors.specs[tensor].source):
            partner = (member.sample.partners or {})[source]
            member = replace(member, sample=replace(member.sample, source=partner.source))
        template = self._templates.get(tensor) or self._templates[MAIN]
        return template.fill(member, {"index": index, "number": index + 1})

    def file(self, tensor: str, index: int, member: Member) -> str:
        return f"{self.folders[tensor]}/{self.stem(tensor, index, member)}{self._suffix}"

    def beside(self, tensor: str, main_file: str, index: int, member: Member) -> str:
        if tensor in self._templates:
            return self.file(tensor, index, member)
        return f"{self.folders[tensor]}/{main_file.partition('/')[2]}"

    def meta_file(self, index: int, member: Member) -> str:
        by_source = self._naming in ("batch", "name") or not self._templates[MAIN].fields
        by_source |= self._is_batched and bool(self.functions)
        return f"meta/{stem_of(member.sample) if by_source else self.stem(MAIN, index, member)}.pk"

    def check_side_files(self, own: Sequence[str], fixed: Sequence[str]) -> None:
        """Refuse clashes among tensor folders, the user's lists (`own`) and our `fixed` files."""
        taken = {*fixed, *DESCRIPTIONS}
        for folder in taken.intersection(self.folders.values()):
            raise ValueError(f"a tensor cannot lie in `{folder}`, which tensorbake writes")
        taken |= {"meta", *self.folders.values()}
        for name in own:
            if "/" in name or name in taken:
                raise ValueError(f"`lists`: `{name}` is taken, or is not a plain file name")
            taken.add(name)
        check_names((name, "`lists`") for name in own)

    def _parse(self, naming: str | Call, key: str, is_batched: bool) -> "Template | NameFunction":
        if isinstance(naming, Call):
            from tensorbake.formats._name_function import NameFunction

            return NameFunction(naming, self._tensors.main, is_batched)
        template = Template(NAMINGS.get(naming, naming), key, self._tensors.main)
        if not template.fields and not is_batched:
            hint = suggest(naming, NAMINGS)
            raise ValueError(
                f"`{key}`: unknown value `{naming}`. {hint} "
                "A template has fields, such as `{stem}`."
            )
        if is_batched and template.fields - set(OF_A_BATCH):
            raise ValueError(f"`{key}: {naming}` needs `batch_size: 1`")
        if template.uses_tiles and not self._tensors.main.makes_tiles:
            raise ValueError(f"`{key}` names a tile's place, and the recipe has no `tiles`")
        return template
