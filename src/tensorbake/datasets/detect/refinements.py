"""Check a reading against the files that it leaves unused: class folders, lists and partners."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tensorbake.datasets.class_lists import parse_class_list
from tensorbake.datasets.detect.accounts import UNUSED, Account
from tensorbake.datasets.detect.folders import partner_keys
from tensorbake.datasets.detect.inventory import Inventory
from tensorbake.datasets.detect.pairs import PartnerRule
from tensorbake.datasets.table.files import is_metadata
from tensorbake.errors import UserError
from tensorbake.samples.name_index import NameIndex


def faults(account: Account) -> int:
    listing = account.listing
    return len(listing.basis.doubts) + sum(bool(sample.error) for sample in listing.samples)


def says_something(account: Account) -> bool:
    """False for a bare list of images, which is offered as a subset instead of as a table."""
    samples, settings = account.listing.samples, account.reading.settings
    is_bare = not any(s.label is not None or s.extra or s.partners or s.unpacking for s in samples)
    return not is_bare or "classes" in settings or bool(account.splits)


def against_folders(account: Account, folders: Account) -> Account:
    """Add a doubt to `account` if its table disagrees with the images' class folders."""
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
        return account  # Texts that vary within a folder are unrelated to the folder's name.
    doubt = f"{tables[0].source} says something else of the images than their folders do"
    return account._replace(reading=account.reading._replace(doubt=doubt))


def further_keys(
    account: Account, inventory: Inventory, pairings: list[PartnerRule]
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


def with_subset(
    account: Account, source: str, names: list[str], inventory: Inventory
) -> list[Account]:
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
