"""Templates for file names and list lines: text with plain fields, which is never run as code."""

import re
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorbake.errors import UserError, suggest
from tensorbake.formats import Member
from tensorbake.imaging import Tile, size_of
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.recipe import Recipe
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample

WIDEST = 255
BOX_FIELDS = ("x", "y", "width", "height")


def stem_of(sample: Sample) -> str:
    name = sample.source.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def _extra(member: Member, key: str) -> Any:
    return (member.sample.extra or {}).get(key)


def _first_known(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _lower(text: str | None) -> str | None:
    return text and text.lower()


def _tile_field(name: str) -> Callable[[Member], object]:
    return lambda member: getattr(member.tensors[MAIN].tile, name, None)


def _box_field(place: int) -> Callable[[Member], object]:
    return lambda member: member.sample.box and member.sample.box[place]


# Functions that read each field's value. They give None if a sample has no such value.
OF_SOURCE: dict[str, Callable[[Member], object]] = {
    "source": lambda m: m.sample.source,
    "name": lambda m: m.sample.source.rpartition("/")[2],
    "stem": lambda m: stem_of(m.sample),
    "prefix": lambda m: (name := m.sample.source.rpartition("/")[2]).partition(".")[0] or name,
    "folder": lambda m: m.sample.source.rpartition("/")[0],
    "parent": lambda m: m.sample.source.rpartition("/")[0].rpartition("/")[2],
    "split": lambda m: m.split,
}
OF_POSITION: dict[str, Callable[[Member], object]] = {
    "index": lambda m: m.position,
    "number": lambda m: m.position + 1,
}
OF_A_BATCH = ("split", *OF_POSITION)
OF_LABELS: dict[str, Callable[[Member], object]] = {
    "class": lambda m: m.sample.group or None,
    "label": lambda m: m.sample.label,
    "text": lambda m: _extra(m, "text"),
    "text_lower": lambda m: _lower(_extra(m, "text")),
    "id": lambda m: _first_known(_extra(m, "annotation_id"), _extra(m, "image_id")),
    "image_id": lambda m: _extra(m, "image_id"),
    "category_id": lambda m: _extra(m, "category_id"),
    "score": lambda m: _extra(m, "score"),
    **{f"box_{name}": _box_field(place) for place, name in enumerate(BOX_FIELDS)},
}
OF_PIXELS: dict[str, Callable[[Member], object]] = {
    "height": lambda m: m.source_size and m.source_size[0],
    "width": lambda m: m.source_size and m.source_size[1],
    **{name: _tile_field(name) for name in Tile._fields},
}
OF_TENSOR = ("tensor_height", "tensor_width")
# Where the picture lies in the main tensor, as keys into the manifest's fields.
OF_GEOMETRY: dict[str, tuple[str, str | int]] = {
    "picture_height": ("img_shape", 0),
    "picture_width": ("img_shape", 1),
    **{f"pad_{edge}": ("padding", edge) for edge in ("top", "left", "bottom", "right")},
    **{f"{name}_{axis}": (name, axis) for name in ("scale", "offset") for axis in "xy"},
}
OF_LAYOUT = (*OF_TENSOR, *OF_GEOMETRY, "scale_factor")
PARTNER = "partner_"  # In a list's line, `{partner_NAME}` is that partner's source.
READERS = OF_SOURCE | OF_POSITION | OF_LABELS | OF_PIXELS
PATHS = ("source", "folder")
NUMBERS = {"label", *OF_POSITION, *OF_PIXELS, *OF_LAYOUT}
IDS = ("id", "image_id", "category_id")
FRACTIONS = ("scale_", "offset_", "box_", "score")  # the prefixes of fields that hold floats


class FieldValues:
    """A sample's value for each field, or None where it has none."""

    def __init__(self, main: Pipeline) -> None:
        self._main = main
        self._geometry: tuple[object, dict[str, Any]] = (None, {})
        is_foreseen = isinstance(main, Recipe) and not main.functions
        self.names = (*READERS, *(OF_LAYOUT if is_foreseen else OF_TENSOR))

    def get(self, name: str, member: Member) -> object:
        if name in OF_TENSOR:
            return size_of(member.tensors[MAIN].shape, self._main.layout)[OF_TENSOR.index(name)]
        if name.startswith(PARTNER):
            partner = (member.sample.partners or {}).get(name.removeprefix(PARTNER))
            return partner and partner.source
        if name not in OF_LAYOUT:
            return READERS[name](member)
        assert isinstance(self._main, Recipe) and member.source_size
        case = member.source_size, member.sample.box, member.tensors[MAIN].tile
        if self._geometry[0] != case:
            self._geometry = case, self._main.geometry(*case)
        metadata = self._geometry[1]
        if name == "scale_factor":  # A resize that changes the aspect ratio has no single factor.
            return metadata[name] if isinstance(metadata[name], float) else None
        return metadata[OF_GEOMETRY[name][0]][OF_GEOMETRY[name][1]]


class Template:
    """A parsed template. The constructor raises ValueError for an invalid one.

    `key` is the config key that holds the text. `file_fields` are extra fields that only a list's
    line has, and whose values are passed to `fill`.
    """

    def __init__(
        self, text: str, key: str, main: Pipeline, file_fields: Sequence[str] = ()
    ) -> None:
        self._key, self._values, self._is_line = key, FieldValues(main), bool(file_fields)
        try:
            self._parts = list(string.Formatter().parse(text))
        except ValueError as error:
            raise ValueError(f"`{key}`: {error}. Write a brace as `{{{{` or `}}}}`.") from None
        self.fields = {name for _, name, _, _ in self._parts if name is not None}
        known = [*READERS, *OF_LAYOUT, *file_fields]
        for _, name, spec, conversion in self._parts:
            if name is None:
                continue
            if name not in known and not (self._is_line and name.startswith(PARTNER)):
                raise ValueError(f"`{key}`: unknown field `{{{name}}}`. {suggest(name, known)}")
            if conversion or not _is_format(name, spec or ""):
                raise ValueError(f"`{key}`: `{name}` cannot be formatted as `{conversion or spec}`")
            if name in OF_LAYOUT and name not in self._values.names:
                raise ValueError(f"`{key}`: `{name}` needs a recipe of built-in steps")
        self.uses_position = not self.fields.isdisjoint(OF_POSITION)
        self.uses_labels = not self.fields.isdisjoint(OF_LABELS)
        self.uses_pixels = not self.fields.isdisjoint((*OF_PIXELS, *OF_LAYOUT))
        self.uses_tiles = not self.fields.isdisjoint(Tile._fields)

    def fill(self, member: Member, given: Mapping[str, object] | None = None) -> str:
        """Fill in the fields. `given` has the file fields, and overrides the member's values."""
        text, follows_empty_folder = "", False
        for literal, name, spec, _ in self._parts:
            # Drop the `/` after an empty folder, so that `{folder}/{stem}` works for top-level
            # images.
            text += literal.removeprefix("/") if follows_empty_folder else literal
            if name is not None:
                value = given[name] if given and name in given else self._values.get(name, member)
                text += self._formatted(name, value, spec or "", member)
                follows_empty_folder = name in ("folder", "parent") and not value
        return text

    def _formatted(self, name: str, value: object, spec: str, member: Member) -> str:
        if value is None:
            problem = f"has no `{name}`"
        else:
            try:
                text = format(value, spec)
                if self._is_line or name in PATHS or "/" not in text:
                    return text
                problem = f"has a `/` in its `{name}`"
            except (ValueError, OverflowError):
                problem = f"has a `{name}` that cannot be formatted as `{spec}`"
        raise UserError(f"`{self._key}` uses `{{{name}}}`, but {member.sample.source} {problem}")


def _is_format(name: str, spec: str) -> bool:
    if "{" in spec or any(int(number) > WIDEST for number in re.findall(r"\d+", spec)):
        return False
    examples = [0] if name in NUMBERS else [0, ""] if name in IDS else [""]
    for example in [0.0] if name.startswith(FRACTIONS) else examples:
        try:
            format(example, spec)
            return True
        except ValueError:
            continue
    return False
