"""`kind: python`: the user's own function lists the samples."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct, field

from tensorbake.containers.files import Files
from tensorbake.datasets import BaseDataset, Context, refuse_devkit_order, reporting_os_errors
from tensorbake.datasets.classes import number_names
from tensorbake.errors import UserError
from tensorbake.imaging import Box
from tensorbake.samples import Listing, Sample, bad_sample, record_of
from tensorbake.samples.names import ARCHIVE_SUFFIXES, existing_path, spell
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import read_record, write_record
from tensorbake.support.processes import isolated
from tensorbake.support.wording import some_of
from tensorbake.user_code import Call, Text, check_sendable
from tensorbake.user_code.function import UserFunction, WrongResult, describe_value
from tensorbake.user_code.reads import Read, stamp_at

VERSION = 1  # the version of the `KeptList` format
MAX_SAMPLES = 100_000_000
# Fields that tensorbake writes to the manifest, and that the function may not yield.
RESERVED = {
    *("source", "file", "row", "shape", "dtype", "split", "tensors", "ori_shape", "img_shape"),
    *("scale_factor", "scale", "offset", "padding", "valid_ratio", "orientation", "tile"),
}


class YieldedSample(Struct, omit_defaults=True):
    """The known keys of a dict that the function yields. Other keys are stored beside it."""

    image: Text
    label: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    group: str = field(default="", name="class")
    text: str | None = None
    box: Box | None = None
    partners: dict[Text, Text | None] | None = None


Rows = list[tuple[YieldedSample, dict[str, Any]]]


class KeptList(Struct):
    """A listing in the cache."""

    basis: str  # a digest of the code, and of the stamps of the files under `path`
    reads: list[Read]
    rows: bytes  # `Rows` as JSON


class FunctionDataset(BaseDataset, frozen=True, kw_only=True):
    """The samples that one of the user's functions lists."""

    function: Text
    """`FILE.py:NAME`. It is called as `function(path, split, **args)`, and yields a dict for each
    sample."""
    args: dict[str, Any] = field(default_factory=dict)
    """The function's keyword arguments."""
    depends: Text | list[Text] = field(default_factory=list)
    """Files or folders that the function reads in a way that cannot be observed."""

    opens_files_itself: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_sendable(self.call)

    @property
    def call(self) -> Call:
        return Call(function=self.function, args=self.args, depends=self.depends)

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        path = existing_path(self.path)
        rows = msgspec.json.decode(self._rows(path, split, context), type=Rows)
        if not rows:
            asked = "" if split is None else f" for the split `{split}`"
            raise UserError(f"{path}: {self.function} gave no samples{asked}")
        is_container = path.is_dir() or path.name.lower().endswith(ARCHIVE_SUFFIXES)
        files = context.files(path if is_container else path.parent)
        partners = sorted({name for row, _ in rows for name in row.partners or ()})
        samples = [_sample(row, extra, partners, files) for row, extra in rows]
        return Listing(samples, self._class_names(samples), notes=self._repeats(samples))

    def _rows(self, path: Path, split: str | None, context: Context) -> bytes:
        """The function's rows as JSON, from the cache if its code and files are unchanged.

        Files are compared by stamp and not by digest, as the function may open every image.
        """
        function = UserFunction(self.call, ("a path", "a split"), with_digests=False)
        asked = repr((os.getcwd(), self.function, self.args, str(path), split))
        place = context.index_dir / fingerprint("python", VERSION, asked)
        basis = fingerprint(function.identity, _stamps_under(path))
        kept = read_record(place, KeptList)
        if kept and kept.basis == basis and all(map(Read.renewed, kept.reads)):
            return kept.rows

        def run() -> KeptList:
            rows = function.run_or_stop(lambda listed: _encode(listed(path, split)), str(path))
            function.check_reads()
            return KeptList(basis, function.reads(), rows)

        kept = isolated(run, str(path))
        with contextlib.suppress(OSError):
            write_record(place, kept)
        return kept.rows

    def _class_names(self, samples: list[Sample]) -> list[str]:
        names = number_names(sample.label for sample in samples)
        given: dict[int, str] = {}
        for sample in samples:
            if not sample.group or sample.label is None:
                continue
            if (name := given.setdefault(sample.label, sample.group)) != sample.group:
                raise UserError(
                    f"{self.function} gives the label {sample.label} to two classes: "
                    f"{some_of([name, sample.group])}"
                )
        return [given.get(label, name) for label, name in enumerate(names)]

    def _repeats(self, samples: list[Sample]) -> list[str]:
        """Warn of exact duplicates. An image may repeat with another box, label or partner."""
        uses = Counter(sample.source for sample in samples)
        shared = (sample for sample in samples if uses[sample.source] > 1)
        records = Counter((sample.source, fingerprint(record_of(sample))) for sample in shared)
        twice = {source for (source, _), count in records.items() if count > 1}
        return [f"warning: {self.call.name} lists twice: {some_of(twice)}"] if twice else []


def _encode(listed: object) -> bytes:
    if isinstance(listed, Mapping | str | bytes) or not isinstance(listed, Iterable):
        raise WrongResult(f"yield a dict for each sample, and returned {describe_value(listed)}")
    encode = msgspec.json.Encoder(enc_hook=_plain).encode
    known = {one.encode_name for one in msgspec.structs.fields(YieldedSample)}
    rows = []
    for number, keys in enumerate(listed, 1):
        if number > MAX_SAMPLES:
            raise WrongResult(f"yield at most {MAX_SAMPLES:,} samples")
        if not isinstance(keys, Mapping):
            raise WrongResult(f"yield dicts, and number {number:,} is {describe_value(keys)}")
        try:
            own, extra = _divided(keys, known, encode)
        except (
            TypeError,
            ValueError,
            OverflowError,
            RecursionError,
            msgspec.MsgspecError,
        ) as error:
            problem = str(error).replace(" - at `$.", " for `")
            raise WrongResult(
                "yield dicts with the path `image`, and optionally a whole number `label`, `text`, "
                f"`box` and `partners`. In number {number:,}: {problem[:1].lower()}{problem[1:]}"
            ) from None
        rows.append(encode((own, extra)))
    return b"[%b]" % b",".join(rows)


def _divided(
    keys: Mapping[Any, Any], known: set[str], encode: Callable[[Any], bytes]
) -> tuple[YieldedSample, dict[Any, Any]]:
    if taken := RESERVED.intersection(keys):
        raise ValueError(f"the manifest has a `{min(taken)}` of its own, so rename that key")
    own = {key: keys[key] for key in known.intersection(keys)}
    if isinstance(image := own.get("image"), str | os.PathLike):
        own["image"] = spell(os.fsencode(image))
    row = msgspec.json.decode(encode(own), type=YieldedSample)
    extra = msgspec.json.decode(encode({key: keys[key] for key in keys if key not in known}))
    # Jobs receive msgpack, so fail here on an integer too large for it.
    msgspec.msgpack.encode(extra)
    return row, extra


def _plain(value: Any) -> Any:
    """Convert paths and numpy, pandas or torch values to types that JSON can hold."""
    if isinstance(value, os.PathLike):
        return spell(os.fsencode(value))
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"the manifest cannot hold {describe_value(value)}")


def _sample(row: YieldedSample, extra: dict[str, Any], partners: list[str], files: Files) -> Sample:
    sample = _file(row.image, files)
    sample.label, sample.group, sample.box = row.label, row.group, row.box
    sample.extra = (extra if row.text is None else {"text": row.text} | extra) or None
    if partners:
        lacking = bad_sample(sample.source, sample.path, "the dataset has none")
        given = {name: _file(path, files) for name, path in (row.partners or {}).items() if path}
        sample.partners = {name: given.get(name, lacking) for name in partners}
    return sample


def _file(name: str, files: Files) -> Sample:
    """A new sample for `name`, which may be an absolute path.

    It is a copy, because the same member of an archive may be listed again.
    """
    name = name.removeprefix(f"{spell(os.fsencode(files.root))}/").removeprefix("./")
    return msgspec.structs.replace(files.file(name))


def _stamps_under(path: Path) -> list[tuple[bytes, int]]:
    """The stamp of each file under `path`. The function may read them without being observed."""
    root = os.fsencode(path)
    found = [] if path.is_dir() else [(root, stamp_at(root))]
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(b".")]
        paths = (os.path.join(parent, name) for name in names)
        found += [(one, stamp_at(one)) for one in paths]
    return sorted(found)


DATASET = FunctionDataset
