"""Text files with a line for each sample or tensor file, as runners and scorers ask for."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from tensorbake.errors import UserError
from tensorbake.formats import Create, FormatKeys, Placed, TargetLayout
from tensorbake.formats._templates import Template, stem_of
from tensorbake.recipes.tensors import MAIN, TensorSet
from tensorbake.support.wording import some_of

Builtin = Literal["val_label", "info", "source_info", "paths"]
BUILT_IN = {
    "val_label": ("val_label.txt", "{file} {label}"),
    "info": ("inputs.info", "{index} {path} {tensor_width} {tensor_height}"),
    "source_info": ("sources.info", "{index} {path} {width} {height}"),
    "paths": ("inputs.txt", "{path}"),
}
ONE_LINE_FOR_A_FILE = ("info", "paths")


class OwnList(FormatKeys, frozen=True):
    """A text file with a line for each sample."""

    file: Annotated[str, Meta(min_length=1)]
    """The file's name within the target's folder."""
    line: Annotated[str, Meta(min_length=1)]
    """A template for each sample's line."""
    header: str | None = None
    """A first line."""
    footer: str | None = None
    """A last line."""
    separator: str = ""
    """Text that ends each sample's line but the last."""


class ListFile:
    def __init__(
        self,
        entry: Builtin | OwnList,
        tensors: TensorSet,
        is_batched: bool,
        file_of: Callable[[str, Placed], str],
    ) -> None:
        self._kind = entry if isinstance(entry, str) else None
        if isinstance(entry, str):
            entry = OwnList(file=BUILT_IN[entry][0], line=BUILT_IN[entry][1])
        self._keys = entry
        self._is_batched = is_batched
        self.name, self.line = entry.file, entry.line
        self._file_of = file_of
        paths = {f"path_{name}": name for name in tensors.specs if name != MAIN}
        key = f"lists: {self._kind or self.name}"
        self.template = Template(entry.line, key, tensors.main, ["file", "path", *paths])
        self._paths = {
            field: name for field, name in paths.items() if field in self.template.fields
        }

    def check(self, layout: TargetLayout) -> None:
        for _ in self._lines(layout):
            pass

    def write(self, layout: TargetLayout, create: Create) -> list[str]:
        """Write the list. Returns a remark if a runner may misread the spaces in its lines."""
        keys, spaced = self._keys, []
        spaces = keys.line.count(" ")
        with create(self.name) as file:
            if keys.header is not None:
                file.write(f"{keys.header}\n".encode())
            ending = ""
            for line in self._lines(layout):
                if self._kind and len(re.findall(r"\s", line)) > spaces:
                    spaced.append(line)
                file.write(os.fsencode(ending + line))
                ending = f"{keys.separator}\n"
            file.write(b"\n" if keys.footer is None else f"\n{keys.footer}\n".encode())
        if not spaced:
            return []
        return [f"runners split {self.name} at spaces, and may misread {some_of(spaced)}"]

    def _lines(self, layout: TargetLayout) -> Iterator[str]:
        everything = layout.placed()
        if self._kind in ONE_LINE_FOR_A_FILE:
            everything = (placed for placed in everything if placed.row == 0)
        breaks = len(re.findall(r"[\r\n]", self._keys.line))
        for index, placed in enumerate(everything):
            given = {"index": index, "file": self._file(placed), "path": layout.locate(placed.file)}
            for field, tensor in self._paths.items():
                given[field] = layout.locate(self._file_of(tensor, placed))
            line = self.template.fill(placed.member, given)
            if line.count("\n") + line.count("\r") > breaks:
                raise UserError(f"{self.name} cannot hold the line break in {some_of([line])}")
            yield line

    def _file(self, placed: Placed) -> str:
        name, sample = placed.file.partition("/")[2], placed.member.sample
        # Scorers look labels up by stem, so list the source's name if the tensor has the same stem,
        # or if the file is a batch.
        if self._kind == "val_label" and (
            self._is_batched or name.rpartition(".")[0] == stem_of(sample)
        ):
            return sample.source.rpartition("/")[2]
        return name


def unfit_lists(
    lists: Sequence[Builtin | OwnList], is_npy: bool, layout: str | None, batches: bool, inputs: int
) -> list[str]:
    """Warnings for the built-in lists that cannot serve the program that they are for."""
    reasons = {
        "val_label": batches and "scorers look up one label for each file, and these are batches",
        "source_info": batches and "scorers look up one size for each file, and these are batches",
        "info": is_npy and "Ascend's benchmark reads raw tensors: set `format: bin`",
        "paths": (
            is_npy
            and layout != "chw"
            and "QNN and SNPE read raw tensors (`format: bin`), and RKNN reads `.npy` only in CHW"
        )
        or (
            inputs > 1
            and "it names only the main tensor: write a `line` with `{path}` and `{path_NAME}`"
        ),
    }
    return [
        f"warning: {BUILT_IN[name][0]} will not serve, as {reason}"
        for name, reason in reasons.items()
        if reason and name in lists
    ]
