"""Work out how the files at a path can be read as a dataset.

Each kind proposes readings, which are sets of dataset keys. Each reading is listed and compared
with all the files. A reading is accepted only if it explains every file and no other reading does.
Otherwise the user chooses.
"""

import contextlib
import os
import re
from typing import NamedTuple

from tensorbake.datasets import Context, reporting_os_errors
from tensorbake.datasets.detect.accounts import UNUSED, Account, accounts_of
from tensorbake.datasets.detect.annotated import file_readings
from tensorbake.datasets.detect.folders import folder_readings
from tensorbake.datasets.detect.inventory import DatasetReading, Inventory, is_clutter, summary_of
from tensorbake.datasets.detect.pairs import PartnerRule, find_pairings
from tensorbake.datasets.detect.published import kind_of_file, published_readings
from tensorbake.datasets.detect.refinements import (
    against_folders,
    faults,
    further_keys,
    says_something,
    with_subset,
)
from tensorbake.datasets.parts import is_pattern
from tensorbake.datasets.splits import split_in, split_named
from tensorbake.errors import UserError
from tensorbake.samples.names import ARCHIVE_SUFFIXES, TAR_SUFFIX, existing_path, unspell

_MAX_TABLES = 12  # the most tables that are tried
_MAX_ARCHIVES = 4  # the most archives in a folder that are opened


class Proposal(NamedTuple):
    accounts: list[Account]  # the best first
    questions: list[str]  # why the user must choose; empty if the first account is accepted


class Unreadable(UserError):
    """A reading could not be listed. The error of the most likely reading is the one raised."""

    def __init__(self, error: UserError, reading: DatasetReading) -> None:
        super().__init__(str(error))
        self.reading = reading


@reporting_os_errors()
def detect(path: str | os.PathLike[str], context: Context, kind: str | None = None) -> Proposal:
    """Propose the ways to read `path`.

    If `kind` is given, only the other keys are searched for, and unused files raise no question.
    """
    search = _Search(context, kind)
    accounts = search.at(os.path.abspath(os.path.expanduser(path)))
    accounts.sort(key=lambda one: (bool(one.unused), not one.is_annotated, bool(one.reading.doubt)))
    complete = [one for one in accounts if not one.unused]
    settled = [one for one in complete if not one.reading.doubt]
    if kind and not accounts[0].reading.is_an_answer:
        return Proposal(accounts[:1], [])
    if len(settled) == len(complete) == 1:
        return Proposal(settled, [])
    questions = list(dict.fromkeys(filter(None, (one.reading.doubt for one in accounts))))[:3]
    if not complete:
        unused = summary_of(min((one.unused for one in accounts), key=len))
        questions.append(f"no reading explains every file: the best leaves {unused} unused")
        # Most JSON files are not tables, so a failure to read one as a table is not reported.
        causes = [str(failure) for failure in search.failures if ".json" not in str(failure)]
        questions += causes[:1] * (len(accounts) == 1)
    elif len(complete) > 1 and not questions:
        questions.append(" and ".join(one.reading.reason for one in complete[:3]))
    return Proposal(accounts, questions)


class _Search:
    def __init__(self, context: Context, kind: str | None) -> None:
        self._context, self._kind = context, kind
        self.failures: list[Unreadable] = []

    def at(self, path: str) -> list[Account]:
        if is_pattern(path):
            kind = self._kind or ("webdataset" if re.search(TAR_SUFFIX, path) else "table")
            reading = DatasetReading({"kind": kind, "path": path}, "it is a pattern of such files")
            found = self._try(reading, None)
        elif (root := existing_path(path)).is_file() and (named := kind_of_file(root)):
            keys = {"kind": self._kind or named, "path": path}
            found = self._try(DatasetReading(keys, f"it is called {root.name}"), None)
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
        return found or self._try(DatasetReading(keys, reason), inventory)

    def _try(self, reading: DatasetReading, inventory: Inventory | None) -> list[Account]:
        try:
            return accounts_of(reading, inventory, self._context, asks=not self._kind)
        except UserError as error:
            self.failures.append(Unreadable(error, reading))
            return []

    def _annotated(self, inventory: Inventory, plain: list[Account]) -> list[Account]:
        """The readings based on the tables that the folder readings in `plain` leave unused."""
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
            against_folders(one, classes[0]) if classes else one
            for one in found
            if says_something(one)
        ]

    def _refined(
        self, account: Account, inventory: Inventory, pairings: list[PartnerRule]
    ) -> list[Account]:
        """Improve a reading with any unused class lists, partner images or sample lists."""
        reading = account.reading
        for keys in further_keys(account, inventory, pairings):
            for better in self._try(reading.with_keys(keys), inventory)[:1]:
                if len(better.unused) <= len(account.unused) and faults(better) <= faults(account):
                    account, reading = better, better.reading
        found = [account]
        for source in account.unused if reading.settings["kind"] == "folder" else ():
            rows = inventory.rows(source) if source in inventory.texts else []
            if inventory.files.is_folder and rows and not any(values for _, values in rows):
                found += with_subset(account, source, [name for name, _ in rows], inventory)
        return found

    def _of_archive(self, archive: str, inventory: Inventory) -> list[Account]:
        others = [one for one in _archives(inventory) if one != archive]
        return [one.with_files(UNUSED, others) for one in self.at(inventory.path(archive))]


def _sole_folder(inventory: Inventory) -> str | None:
    """The root's only folder, if nothing but clutter is beside it and it is not a split."""
    folders, names = inventory.files.folders(), inventory.files.names()
    is_sole = len(folders) == 1 and not split_named(folders[0]) and all(map(is_clutter, names))
    is_sole = (
        is_sole and inventory.files.is_folder and bool(inventory.pictures or _archives(inventory))
    )
    return os.fsdecode(unspell(folders[0])) if is_sole else None


def _archives(inventory: Inventory) -> list[str]:
    sources = (file.source for file in inventory.tree.others if file.reader == "file")
    return [one for one in sources if one.lower().endswith(ARCHIVE_SUFFIXES)][:_MAX_ARCHIVES]
