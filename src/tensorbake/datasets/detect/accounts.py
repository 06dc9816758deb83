"""List a dataset according to a reading, and give every file the role that it has in it."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from tensorbake.datasets import Context, load_dataset
from tensorbake.datasets.detect.inventory import DatasetReading, Inventory
from tensorbake.datasets.splits import split_in, split_named
from tensorbake.errors import Undecided, UserError
from tensorbake.samples import Listing, Sample
from tensorbake.samples.name_index import NameIndex
from tensorbake.samples.names import ARCHIVE_SUFFIXES, is_picture

UNUSED = "not used"
_MAX_ANSWERS = 8


class Account(NamedTuple):
    reading: DatasetReading
    splits: list[str]
    split: str | None  # the split to build
    listing: Listing
    roles: dict[str, list[str]]  # the files, by their role in this reading

    @property
    def unused(self) -> list[str]:
        """The tables, annotations and folders of images that the reading leaves unexplained."""
        return self.roles.get(UNUSED, [])

    @property
    def is_annotated(self) -> bool:
        return any(map(_is_annotated, self.listing.samples))

    def with_files(self, role: str, sources: list[str]) -> "Account":
        return self._replace(roles=self.roles | {role: [*self.roles.get(role, ()), *sources]})


def accounts_of(
    reading: DatasetReading,
    inventory: Inventory | None,
    context: Context,
    asks: bool = True,
    depth: int = 3,
) -> list[Account]:
    """The account of `reading`, or one account for each answer to a question that listing raises.

    If `asks` is false, a doubt that does not prevent listing stays a warning. Raises UserError.
    """
    try:
        account = _account(reading, inventory, context)
        doubts = [one for one in account.listing.basis.doubts if one[1]]
        if not (asks and doubts and depth):
            return [account]
        question, plain = Undecided(*doubts[0]), [account]
    except Undecided as error:
        question, plain = error, []
    found: list[Account] = []
    for keys in islice(question.answers, _MAX_ANSWERS * bool(depth)):
        with contextlib.suppress(UserError):
            found += accounts_of(reading.with_keys(keys), inventory, context, asks, depth - 1)
    if not found + plain:
        raise question
    if len(found) > 1 or (plain and len(question.answers) > 1):
        found = found or plain
        readings = (one.reading._replace(doubt=str(question), is_an_answer=True) for one in found)
        found = [one._replace(reading=own) for one, own in zip(found, readings, strict=True)]
    return found or plain


def _account(reading: DatasetReading, inventory: Inventory | None, context: Context) -> Account:
    dataset = load_dataset(reading.settings, "the dataset")
    splits = dataset.splits(context)
    first = ("test", "val") if dataset.kind in ("ocr", "arrays") else ("val", "test")
    order = sorted(splits, key=lambda split: (*first, split_in(split)).index(split_in(split)))
    listings: dict[str | None, Listing] = {}
    wanted: list[str | None] = [*order] if order else [None]
    for split in wanted:
        listings[split] = listing = dataset.list_samples(split, context)
        is_open = any(answers for _, answers in listing.basis.doubts)
        if reading.is_published or is_open or any(map(_is_annotated, listing.samples)):
            break
    else:
        split = next(iter(listings))
    if not listings[split].samples:
        raise UserError(f"{dataset.path}: holds no samples")
    account = Account(reading, splits, split, listings[split], {})
    if not inventory:
        return account
    roles = _roles(account, listings, inventory)
    if UNUSED in roles and len(listings) < len(splits) and not reading.is_published:
        for other in set(splits).difference(listings):
            with contextlib.suppress(UserError):
                listings[other] = dataset.list_samples(other, context)
        roles = _roles(account, listings, inventory)
    return account._replace(roles=roles)


def _is_annotated(sample: Sample) -> bool:
    partners = (sample.partners or {}).values()
    return bool(sample.label is not None or sample.extra or any(not p.error for p in partners))


def _roles(
    account: Account, listings: dict[str | None, Listing], inventory: Inventory
) -> dict[str, list[str]]:
    taken: dict[Hashable, str] = {}
    for split in sorted(listings, key=lambda split: split == account.split):
        for file, role in _files_of(listings[split]):
            taken[inventory.key(file)] = role if split == account.split else f"the split `{split}`"
    roles: dict[str, list[str]] = defaultdict(list)
    rest = []
    for file in (*inventory.tree.images, *inventory.tree.others):
        if role := taken.get(inventory.key(file), ""):
            roles[role].append(file.source)
        else:
            rest.append(file.source)
    # A few unread images beside the images that are read are strays. If there are at least as many
    # unread images as read ones, they are a second set.
    kept, left = (
        Counter(source.rpartition("/")[0] for source in sources if is_picture(source))
        for sources in (chain.from_iterable(roles.values()), rest)
    )
    unlisted = {split_in(split): split for split in account.splits if split not in listings}
    split_of = functools.cache(lambda path: unlisted.get(split_in(path, True) or ""))
    for source in rest:
        folder, holds_images = source.rpartition("/")[0], source.lower().endswith(ARCHIVE_SUFFIXES)
        is_image, is_published = is_picture(source), account.reading.is_published
        if (is_image or holds_images or is_published) and (
            other := split_of(folder) or split_of(source)
        ):
            role = f"the split `{other}`"
        elif is_image and left[folder] < (kept[folder] if folder else kept.total()):
            role = "left out"
        elif not is_image and not inventory.is_evidence(source):
            role = "clutter"
        elif is_published:
            role = "not needed for this"
        elif source in inventory.texts and _repeats(source, listings, inventory):
            role = "repeats what the paths say"
        else:
            role = UNUSED
        roles[role].append(source)
    return dict(roles)


def _files_of(listing: Listing) -> Iterator[tuple[Sample, str]]:
    yield from ((file, "labels and annotations") for file in listing.basis.annotations)
    for sample in listing.samples:
        yield from (
            (file, f"the partner `{name}`") for name, file in (sample.partners or {}).items()
        )
    yield from ((sample, "samples") for sample in listing.samples)


def _repeats(table: str, listings: dict[str | None, Listing], inventory: Inventory) -> bool:
    """Whether `table` lists whole splits, and only repeats each image's class or split."""
    own = {id(sample): split for split, one in listings.items() for sample in one.samples}
    index = NameIndex(sample for listing in listings.values() for sample in listing.samples)
    named = set()
    for name, values in inventory.rows(table):
        found = index.find(name)
        found = [one for one in found if split_in(table) == own[id(one)]] or found
        if len(found) != 1:
            return False
        sample = found[0]
        known = {sample.group.lower(), str(sample.label), own[id(sample)]}
        if not all((split_named(value) or value.lower()) in known for value in values):
            return False
        named.add(id(sample))
    splits = {own[sample] for sample in named}
    return bool(named) and len(named) == sum(len(listings[split].samples) for split in splits)
