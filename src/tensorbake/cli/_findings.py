"""What `init` prints about a dataset."""

from collections import Counter
from collections.abc import Iterator

from tensorbake.cli._config_text import inline
from tensorbake.datasets.detect.accounts import Account
from tensorbake.datasets.detect.inventory import summary_of
from tensorbake.samples import Listing
from tensorbake.support.wording import counted, printable, table

CLASSES_SHOWN = 8


def finding_lines(account: Account) -> Iterator[str]:
    reading, listing = account.reading, account.listing
    kind = reading.settings["kind"]
    yield f"Found a dataset of kind `{kind}`, because {printable(reading.reason)}."
    yield f"It has {_size(account)}."
    yield from _annotations(listing)
    if roles := _roles(account):
        yield f"Its files:\n{roles}"
    for note in filter(None, (*listing.basis.choices, reading.note, *listing.notes)):
        yield printable(note if note.startswith("warning:") else f"note: {note}")
    if account.unused:
        yield f"warning: this reading does not use {summary_of(account.unused)}"


def candidate_lines(accounts: list[Account], questions: list[str]) -> Iterator[str]:
    yield from (f"warning: {printable(question)}" for question in questions)
    for number, account in enumerate(accounts, 1):
        reading, listing = account.reading, account.listing
        keys = {key: value for key, value in reading.settings.items() if key != "kind"}
        classes = len({sample.label for sample in listing.samples} - {None})
        yield f"{number}. `kind: {reading.settings['kind']}`, because {printable(reading.reason)}."
        yield f"   {inline(keys)}"
        labels = f"in {classes:,} class{'es' * (classes > 1)}" if classes else "without classes"
        yield f"   That gives {_size(account)}, {labels}."
        yield from (f" {line}" for line in _roles(account).splitlines())


def _size(account: Account) -> str:
    others = ", ".join(other for other in account.splits if other != account.split)
    where = f" in its split `{account.split}`" + (f" (there is also {others})" if others else "")
    return printable(counted(len(account.listing.samples), "sample") + where * bool(account.split))


def _roles(account: Account) -> str:
    rows = [
        (f"{role} ({counted(len(sources), 'file')})", summary_of(sources))
        for role, sources in sorted(account.roles.items(), key=lambda pair: pair[0] != "samples")
        if sources
    ]
    return table(rows) if rows else ""


def _annotations(listing: Listing) -> Iterator[str]:
    extras = [(sample.source, sample.extra or {}) for sample in listing.samples]
    counts = Counter(sample.label for sample in listing.samples if sample.label is not None)
    boxes = Counter(box[0] for _, extra in extras for box in extra.get("boxes", ()))
    counts, noun = (counts, "sample") if counts else (boxes, "object")
    if counts:
        more = len(counts) - CLASSES_SHOWN
        yield f"Its classes, by label{f' (and {more:,} more)' if more > 0 else ''}:"
        shown, names = sorted(counts)[:CLASSES_SHOWN], dict(enumerate(listing.class_names))
        width = len(str(shown[-1]))
        yield table(
            [(f"{n:{width}}  {names.get(n, ''):.50}", counted(counts[n], noun)) for n in shown]
        )
    elif texts := [(source, extra["text"]) for source, extra in extras[:3] if "text" in extra]:
        yield f"Its first texts:\n{table(texts)}"
    else:
        yield "They have no class labels."
