"""An archive's table of contents, and the rules for names that tars and zips share."""

import os
from operator import itemgetter
from pathlib import Path

from msgspec import Struct, field

from tensorbake.errors import UserError
from tensorbake.samples.names import confine, is_hidden, spell
from tensorbake.support.wording import some_of

# A member's offset, size and detail, or else the reason why it cannot be read.
Place = tuple[int, int, str] | str
_MAX_NAME_BYTES = 4096
# Byte patterns of the names that `add_file` would change, hide or warn of. They are searched for in
# all names at once, with a zero byte before and after each name.
_SIGNS_OF_AN_ODD_NAME = (b"\0/", b"\0.", b"/.", b"./", b"//", b":/", b"..\0", b"\0\0", b"__MACOSX")


class Members(Struct):
    """An archive's visible files. Columns load several times faster than a million rows."""

    names: list[str] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    details: list[str] = field(default_factory=list)  # each member's `Sample.member`
    # Indices of unreadable members, whose entry in `details` is the cause.
    faulty: list[int] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    inner_tars: int = 0
    hidden: int = 0
    notes: list[str] = field(default_factory=list)
    decompressed_size: int | None = None  # of a compressed tar
    # Version 1 of this record stored unreadable members here, as a map from name to cause.
    unreadable: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, cause in self.unreadable.items():
            self.faulty.append(len(self.names))
            self.names.append(name)
            self.offsets.append(0)
            self.sizes.append(0)
            self.details.append(cause)
        self.unreadable = {}


class MemberCollector:
    """Builds `Members` from an archive's entries, in the order in which it holds them."""

    def __init__(self, archive: Path) -> None:
        self.members = Members()
        self._archive = archive
        self._places: dict[str, Place] = {}
        self._hidden_places: dict[str, Place] = {}  # A visible link may point to a hidden file.
        self._folders: set[str] = set()
        self._respelled: dict[str, bytes] = {}
        self._repeated: set[str] = set()
        self._escaping: set[str] = set()

    def add_folder(self, raw_name: bytes) -> None:
        self._check_length(raw_name)
        self._folders.add(confine(spell(raw_name)))

    def add_file(self, raw_name: bytes, place: Place) -> None:
        self._check_length(raw_name)
        while raw_name.startswith(b"./"):
            raw_name = raw_name[2:]
        name = spell(raw_name)
        if name[:1] == "/" or "./" in name or "//" in name or ":/" in name or name[-2:] == "..":
            if name[0] == "/" or ".." in name.split("/"):
                self._escaping.add(name)
            name = confine(name)
        if not name or is_hidden(name):
            self.members.hidden += 1
            self._hidden_places[name] = place
            return
        if name in self._places:
            earlier = self._respelled.get(name, name.encode())
            if earlier != raw_name:
                raise UserError(
                    f"{self._archive}: the members {earlier!r} and {raw_name!r} would both be "
                    f"called {name}. Rename one."
                )
            self._repeated.add(name)
        elif name.encode() != raw_name:
            self._respelled[name] = raw_name
        self._places[name] = place

    def add_files(self, raw_names: list[bytes], places: list[tuple[int, int, str]]) -> None:
        """Like `add_file` for each name, but in bulk if no name needs special handling."""
        joined = b"\0".join([b"", *raw_names, b""])
        names = joined.decode(errors="replace").split("\0")[1:-1]
        is_plain = not any(map(joined.__contains__, _SIGNS_OF_AN_ODD_NAME)) and (
            "\ufffd" not in "".join(names)
            and max(map(len, raw_names), default=0) <= _MAX_NAME_BYTES
        )
        if (
            is_plain
            and len(set(names)) == len(names) == len(places)
            and self._places.keys().isdisjoint(names)
        ):
            self._places.update(zip(names, places, strict=True))
        else:
            for raw_name, place in zip(raw_names, places, strict=True):
                self.add_file(raw_name, place)

    def place_of(self, raw_name: bytes) -> Place | None:
        name = confine(spell(raw_name))
        return self._places.get(name) or self._hidden_places.get(name)

    def note(self, text: str) -> None:
        """Record a warning. The message is the archive's name followed by `text`."""
        self.members.notes.append(f"{spell(os.fsencode(self._archive.name))} {text}")

    def _check_length(self, raw_name: bytes) -> None:
        if len(raw_name) > _MAX_NAME_BYTES:
            raise UserError(
                f"{self._archive}: a member's name has {len(raw_name):,} bytes, more than the "
                f"{_MAX_NAME_BYTES:,} of any path"
            )

    def finish(self) -> Members:
        members = self.members
        places = list(self._places.values())
        members.faulty = [index for index, place in enumerate(places) if isinstance(place, str)]
        for index in members.faulty:
            places[index] = 0, 0, str(places[index])
        members.names = list(self._places)
        members.offsets, members.sizes, members.details = (
            list(map(itemgetter(column), places)) for column in range(3)
        )
        # An archive need not have entries for its folders.
        folders = set()
        for folder in self._folders | {name.rpartition("/")[0] for name in self._places}:
            while folder and folder not in folders:
                folders.add(folder)
                folder = folder.rpartition("/")[0]
        members.folders = sorted(folder for folder in folders if not is_hidden(folder))
        if self._repeated:
            self.note(
                "holds several members of one name, and the last of each is "
                f"used, as unpacking would: {some_of(self._repeated)}"
            )
        if self._escaping:
            self.note(
                "has names that lead outside it, which lose their leading "
                f"`/` and any `..`: {some_of(self._escaping)}"
            )
        return members
