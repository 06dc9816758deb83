"""Decide which column of a table holds what. Each reader brings its own vocabulary."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from tensorbake.errors import Undecided, UserError
from tensorbake.support.text import AnyPath
from tensorbake.support.wording import printable

# A config key's value that names a column: its heading, or its number from 1.
Column = Annotated[str, Meta(min_length=1)] | Annotated[int, Meta(ge=0)]

# Headings for a column of image names, as `heading` normalises them, the most specific first.
NAME_HEADINGS = (
    *("filename", "file", "imgpath", "imagepath", "filepath", "image", "img", "path", "fname"),
    *("imagename", "imgname", "imagefile", "name", "source", "stem", "imageid", "id"),
)


class NoSuchColumn(UserError):
    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class Role(NamedTuple):
    """What a column is wanted for."""

    key: str  # the config key that names it
    vocabulary: Sequence[str]  # patterns for its heading, the most specific first
    advice: str = ""  # text for an error message: other ways to settle the choice


class TableHeader(NamedTuple):
    where: AnyPath
    cells: Sequence[str] = ()  # empty if the table has none

    def choose(
        self,
        role: Role,
        declared: Column | None,
        free: Iterable[int],
        otherwise: Sequence[int] = (),
        content: Callable[[int], Hashable] = lambda column: column,
    ) -> int | None:
        """The declared column, or else the `free` one with a known heading, or else `otherwise`.

        Columns of equal `content` count as one. Several that differ are refused.
        """
        if declared is not None:
            return self.find(role.key, declared)
        found = self.headed(role.vocabulary, free) or otherwise
        if len(found) > 1 and len(set(map(content, found))) > 1:
            cause = f"more than one column could be the {role.key}: {self.describe(found)}"
            raise self.undecided(role, cause, found)
        return found[0] if found else None

    def headed(self, vocabulary: Sequence[str], free: Iterable[int]) -> list[int]:
        """The `free` columns whose headings match the first pattern that matches any."""
        words = {column: heading(self.cells[column]) for column in free if column < len(self.cells)}
        fits = ([c for c, word in words.items() if re.fullmatch(p, word)] for p in vocabulary)
        return next(filter(None, fits), [])

    def find(self, key: str, declared: Column) -> int:
        """The index of the column that the config's `key` names."""
        for spell in (str.strip, heading):
            found = [i for i, cell in enumerate(self.cells) if spell(cell) == spell(str(declared))]
            if len(found) == 1:
                return found[0]
        if isinstance(declared, int) and declared:
            return declared - 1
        has = "It has no header, so give the number of the column, from 1."
        if self.cells:
            has = f"Its header has {self.describe(range(len(self.cells)))}."
        raise NoSuchColumn(
            f"{self.where} has no single column `{declared}` (the dataset's `{key}`). {has}", key
        )

    def undecided(self, role: Role, cause: str, columns: Iterable[int]) -> Undecided:
        return Undecided(
            f"{self.where}: {cause}. Set the dataset's `{role.key}` to its heading or its number "
            f"from 1{role.advice}.",
            [{role.key: self.name(column)} for column in columns],
        )

    def name(self, column: int) -> Column:
        """How the config can name a column: by its unique heading, or else by its number."""
        cell = self.cells[column].strip() if column < len(self.cells) else ""
        return cell if cell and self.cells.count(self.cells[column]) == 1 else column + 1

    def describe(self, columns: Iterable[int]) -> str:
        names = map(self.name, columns)
        return ", ".join(
            f"column {n}" if isinstance(n, int) else f"`{printable(n)}`" for n in names
        )


def heading(cell: str) -> str:
    """A heading for comparison, without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", cell).casefold()
