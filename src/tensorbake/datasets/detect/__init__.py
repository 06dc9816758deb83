"""Tell how the files at a path can be read.

Each kind proposes readings, and each reading is listed and held against all the files. One is taken
only if it explains them all and no other does. Otherwise the user chooses.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tensorbake.datasets import Context, reporting_os_errors
from tensorbake.datasets.classes import parse_class_list
from tensorbake.datasets.detect.accounts import UNUSED, Account, accounts_of
from tensorbake.datasets.detect.annotated import file_readings
from tensorbake.datasets.detect.folders import folder_readings, partner_keys
from tensorbake.datasets.detect.inventory import Inventory, Reading, is_clutter, summary_of
from tensorbake.datasets.detect.pairs import Pairing, find_pairings
from tensorbake.datasets.detect.published import kind_of_file, published_readings
from tensorbake.datasets.parts import is_pattern
from tensorbake.datasets.splits import split_in, split_named
from tensorbake.datasets.table import is_metadata
from tensorbake.errors import UserError
from tensorbake.samples.name_index import NameIndex
from tensorbake.samples.names import ARCHIVE_SUFFIXES, TAR_SUFFIX, existing_path, unspell

_MAX_TABLES = 12  # that are listed
_MAX_ARCHIVES = 4  # that are opened, among loose files


class Verdict(NamedTuple):
    accounts: list[Account]  # the best first
    questions: list[str]  # why the user must choose; empty if the first is taken


class Unreadable(UserError):
    """The most likely reading fails."""

    def __init__(self, error: UserError, reading: Reading) -> None:
        super().__init__(str(error))
        self.reading = reading


@reporting_os_errors()
def detect(path: str | os.PathLike[str], context: Context, kind: str | None = None) -> Verdict:
    """With `kind`, only the other keys are left to find, and unused files are no reason to ask."""
    search = _Search(context, kind)
    accounts = search.at(os.path.abspath(os.path.expanduser(path)))
    accounts.sort(key=lambda one: (bool(one.unused), not one.is_annotated, bool(one.reading.doubt)))
    complete = [one for one in accounts if not one.unused]
    settled = [one for one in complete if not one.reading.doubt]
    if kind and not accounts[0].reading.is_an_answer:
        return Verdict(accounts[:1], [])
    if len(settled) == len(complete) == 1:
        return Verdict(settled, [])
    questions = list(dict.fromkeys(filter(None, (one.reading.doubt for one in accounts))))[:3]
    if not complete:
        unused = summary_of(min((one.unused for one in accounts), key=len))
        questions.append(f"no reading explains every file: the best leaves {unused} unused")
        questions += [str(failure) for failure in search.failures[:1] * (len(accounts) == 1)]
    elif len(complete) > 1 and not questions:
        questions.append(" and ".join(one.reading.reason for one in complete[:3]))
    return Verdict(accounts, questions)


class _Search:
    def __init__(self, context: Context, kind: str | None) -> None:
        self._context, self._kind = context, kind
        self.failures: list[Unreadable] = []

    def at(self, path: str) -> list[Account]:
        if is_pattern(path):
            kind = self._kind or ("webdataset" if re.search(TAR_SUFFIX, path) else "table")
            reading = Reading({"kind": kind, "path": path}, "it is a pattern of such files")
            found = self._try(reading, None)
        elif (root := existing_path(path)).is_file() and (named := kind_of_file(root)):
            keys = {"kind": self._kind or named, "path": path}
            found = self._try(Reading(keys, f"it is called {root.name}"), None)
        else:
            found = self._within(Inventory(root, self._context))
        if not found:
            raise self.failures[0]
        return found

    def _within(self, inventory: Inventory) -> list[Account]:
        if published := next(published_readings(inventory, self._kind), None):
            return self._try(published, inventory)
        if not self._kind and (inner := _sole_folder(inventory)):
            found = self.at(os.path.join(inventory.root, inner))
            outer = [f"../{name}" for name in inventory.files.names()]
            return [account.with_files("clutter", outer) for account in found]
        pairings = find_pairings(inventory) if self._kind in (None, "folder") else []
        plain: list[Account] = []
        if inventory.pictures and self._kind in (None, "folder"):
            plain = [
                a for one in folder_readings(inventory, pairings) for a in self._try(one, inventory)
            ]
        found = [] if self._kind == "folder" else self._annotated(inventory, plain)
        found = [one for each in found + plain for one in self._refined(each, inventory, pairings)]
        for archive in [] if found else _archives(inventory):
            with contextlib.suppress(UserError):
                found += self._of_archive(archive, inventory)
        keys = {"kind": self._kind or "folder", "path": str(inventory.root)}
        reason = "`--kind` says so" if self._kind else "no other kind fits"
        return found or self._try(Reading(keys, reason), inventory)

    def _try(self, reading: Reading, inventory: Inventory | None) -> list[Account]:
        try:
            return accounts_of(reading, inventory, self._context, asks=not self._kind)
        except UserError as error:
            self.failures.append(Unreadable(error, reading))
            return []

    def _annotated(self, inventory: Inventory, plain: list[Account]) -> list[Account]:
        """The readings of the tables that the folders alone leave unused."""
        others = [file.source for file in inventory.tree.others]
        parquet = [source for source in others if source.lower().endswith(".parquet")]
        tables = [*parquet[:1], *filter(inventory.names_images, inventory.texts)]
        found: list[Account] = []
        tables.sort(key=lambda source: split_in(source) == "train")
        for source in tables[:_MAX_TABLES] or inventory.texts[:2] * (not plain):
            if plain and not all(source in account.unused for account in plain):
                continue
            for readings in file_readings(source, inventory, self._kind):
                kinds = {one.reading.settings["kind"] for one in found if source not in one.unused}
                if not readings or readings[0].settings["kind"] in kinds:
                    continue
                attempts = (self._try(reading, inventory) for reading in readings)
                using = ([one for one in own if source not in one.unused] for own in attempts)
                found += next(filter(None, using), [])
        classes = [one for one in plain if one.listing.class_names and not one.reading.doubt]
        return [
            _against_folders(one, classes[0]) if classes else one
            for one in found
            if _says_something(one)
        ]

    def _refined(
        self, account: Account, inventory: Inventory, pairings: list[Pairing]
    ) -> list[Account]:
        """A list of classes, a second tree of images or a list of samples may explain more."""
        reading = account.reading
        for keys in _further_keys(account, inventory, pairings):
            for better in self._try(reading.with_keys(keys), inventory)[:1]:
                if len(better.unused) <= len(account.unused) and _faults(better) <= _faults(
                    account
                ):
                    account, reading = better, better.reading
        found = [account]
        for source in account.unused if reading.settings["kind"] == "folder" else ():
            rows = inventory.rows(source) if source in inventory.texts else []
            if inventory.files.is_folder and rows and not any(values for _, values in rows):
                found += _subset(account, source, [name for name, _ in rows], inventory)
        return found

    def _of_archive(self, archive: str, inventory: Inventory) -> list[Account]:
        others = [one for one in _archives(inventory) if one != archive]
        return [one.with_files(UNUSED, others) for one in self.at(inventory.path(archive))]


def _sole_folder(inventory: Inventory) -> str | None:
    """The folder that holds all but the clutter, unless it is a split."""
    folders, names = inventory.files.folders(), inventory.files.names()
    is_sole = len(folders) == 1 and not split_named(folders[0]) and all(map(is_clutter, names))
    is_sole = (
        is_sole and inventory.files.is_folder and bool(inventory.pictures or _archives(inventory))
    )
    return os.fsdecode(unspell(folders[0])) if is_sole else None


def _archives(inventory: Inventory) -> list[str]:
    sources = (file.source for file in inventory.tree.others if file.reader == "file")
    return [one for one in sources if one.lower().endswith(ARCHIVE_SUFFIXES)][:_MAX_ARCHIVES]


def _faults(account: Account) -> int:
    listing = account.listing
    return len(listing.basis.doubts) + sum(bool(sample.error) for sample in listing.samples)


def _says_something(account: Account) -> bool:
    """A bare list of images is offered as a subset, and not as a table."""
    samples, settings = account.listing.samples, account.reading.settings
    is_bare = not any(s.label is not None or s.extra or s.partners or s.unpacking for s in samples)
    return not is_bare or "classes" in settings or bool(account.splits)


def _against_folders(account: Account, folders: Account) -> Account:
    """Class folders are evidence too, which a table of other values leaves unexplained."""
    tables = account.listing.basis.annotations
    if account.reading.settings["kind"] == "coco" or any(
        is_metadata(Path(t.source)) for t in tables
    ):
        return account
    classes = {sample.path: sample for sample in folders.listing.samples}
    pairs = [(one, classes[one.path]) for one in account.listing.samples if one.path in classes]
    if all(a.label == b.label or a.group.lower() == b.group.lower() for a, b in pairs):
        return account
    values = {(b.group, str(a.extra)) for a, b in pairs}
    if account.reading.settings["kind"] == "ocr" and len(values) > len(
        {group for group, _ in values}
    ):
        return account  # Texts that vary within a folder have nothing to do with it.
    doubt = f"{tables[0].source} says something else of the images than their folders do"
    return account._replace(reading=account.reading._replace(doubt=doubt))


def _further_keys(
    account: Account, inventory: Inventory, pairings: list[Pairing]
) -> Iterator[dict[str, object]]:
    settings, unused = account.reading.settings, set(account.unused)
    misplaced = unused.union(account.roles.get("samples", ()))
    fitting = [one for one in pairings if one.is_sure and misplaced & {*one.pairs.values()}]
    if fitting and settings["kind"] != "folder":
        yield partner_keys(fitting)
    names = set(account.listing.class_names)
    if not names or "classes" in settings or not inventory.files.is_folder:
        return
    for source in set(inventory.texts).intersection((*unused, *account.roles.get("clutter", ()))):
        if (file := inventory.files.file(source)).size > 1 << 22 or inventory.names_images(source):
            continue
        with contextlib.suppress(UserError):
            text = inventory.files.text(file)
            listed = parse_class_list(text, Path(source), names, inventory.context)
            names_numbers = all(map(str.isdecimal, names)) and len(listed.class_names) == len(names)
            if names <= listed.labels.keys() or (names_numbers and source in unused):
                yield {"classes": inventory.path(source)}


def _subset(account: Account, source: str, names: list[str], inventory: Inventory) -> list[Account]:
    index = NameIndex(account.listing.samples)
    if any(len(index.find(name)) != 1 for name in names):
        return []
    reason = f"{account.reading.reason}, and {source} lists some of them"
    reading = account.reading._replace(
        subset=inventory.path(source),
        reason=reason,
        doubt="there are lists of only some of the images",
    )
    roles = account.roles | {
        UNUSED: [one for one in account.unused if one != source],
        "the list of samples": [source],
    }
    samples = [index.find(name)[0] for name in names]
    return [
        account._replace(
            reading=reading, roles=roles, listing=replace(account.listing, samples=samples)
        )
    ]
