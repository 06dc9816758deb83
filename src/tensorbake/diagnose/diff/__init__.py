"""Compare two tensor files, or two folders of them."""

import filecmp
import itertools
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorbake.diagnose.diff.causes import (
    FILTER,
    SLIGHTLY,
    UNRELATED,
    Cause,
    Floats,
    explain,
    likeness,
    measure,
)
from tensorbake.diagnose.pairing import TENSOR_SUFFIXES, files_in
from tensorbake.diagnose.readings import Shape, TensorReading, parse_shape, read_tensor
from tensorbake.errors import UserError
from tensorbake.imaging.resample import pillow_13_takes_height_first
from tensorbake.support.digests import digest

MAX_EXAMINED = 12
MAX_SEARCHED = 1000
CHUNK_BYTES = 1 << 22


class ManifestEntry(NamedTuple):
    """What a target's manifest says of a file."""

    shape: Shape | None
    dtype: str
    order_matters: bool  # whether Pillow 13 would resize one of its images height first


class Report(NamedTuple):
    same: bool
    lines: list[str]


class Side:
    """One of the two files or folders compared. A manifest beside it supplies the shapes."""

    def __init__(self, path: Path, shape: Shape | None) -> None:
        path.stat()
        if not (path.is_file() or path.is_dir()):
            raise UserError(f"{path}: not a file or a folder")
        inner = [path / name for name in ("bin", "npy") if (path / name).is_dir()]
        self.folder = inner[0] if inner else path if path.is_dir() else path.parent
        self.labels = next(path.glob("labels.npy"), None) if inner else None
        self.files = files_in(self.folder, TENSOR_SUFFIXES) if path.is_dir() else [path]
        self._shape = shape
        self._recorded = _records(self.folder.absolute().parent / "manifest.jsonl")

    def name(self, file: Path) -> str:
        return str(file.relative_to(self.folder))

    def record(self, file: Path) -> ManifestEntry | None:
        return self._recorded.get(f"{self.folder.absolute().name}/{self.name(file)}")

    def read(self, file: Path) -> list[TensorReading]:
        if record := self.record(file):
            with suppress(UserError):
                return read_tensor(file, record.shape, record.dtype)
        return read_tensor(file, self._shape)


def compare(first: Path, second: Path, shape: Shape | None = None) -> Report:
    a, b = Side(first, shape), Side(second, shape)
    if first.is_dir() != second.is_dir():
        raise UserError(f"give two files or two folders, not {first} and {second}")
    if first.is_dir():
        return _compare_folders(a, b)
    if filecmp.cmp(first, second, shallow=False):
        return Report(True, ["Identical."])
    readings = _read_both(a, b, first, second)
    lines = [f"A: {readings[0].describe()}", f"B: {readings[1].describe()}"]
    lines += filter(None, [measure(*readings)])
    return Report(
        False, lines + [f"Likely cause: {c.name} ({c.detail})" for c in explain(*readings)]
    )


def _read_both(a: Side, b: Side, first: Path, second: Path) -> tuple[TensorReading, TensorReading]:
    """Each file's likeliest reading, unless a runner-up gives both the same shape and picture."""
    ours, theirs = a.read(first)[:3], b.read(second)[:3]
    x, y = ours[0], theirs[0]
    if not (x.is_picture and y.is_picture):
        # A blank or noisy tensor has no evident shape, so it takes the other tensor's.
        if (model := x if x.is_picture else y).is_picture and x.stored.size == y.stored.size:
            form = model.layout, model.shape
            return TensorReading(x.stored, *form), TensorReading(y.stored, *form)
        return TensorReading(x.stored), TensorReading(y.stored)
    for p, q in [(x, other) for other in theirs] + [(other, y) for other in ours]:
        if (len(p), p.shape) == (len(q), q.shape) and likeness(p.image) @ likeness(q.image) > 0.9:
            return p, q
    return x, y


def _compare_folders(a: Side, b: Side) -> Report:
    pairs, lines = _pair_up(a, b)
    same = len(pairs) == len(a.files) == len(b.files)
    differing = [pair for pair in pairs if not filecmp.cmp(*pair, shallow=False)]
    if differing:
        lines.append(f"{len(differing):,} of {len(pairs):,} pairs of files differ.")
        lines += _reordered(a, b, differing) or _common_causes(a, b, differing)
    else:
        lines.append(f"Identical: {len(pairs):,} pairs of files.")
    if a.labels and b.labels and not filecmp.cmp(a.labels, b.labels, shallow=False):
        return Report(False, [*lines, "labels.npy differs."])
    return Report(same and not differing, lines)


def _pair_up(a: Side, b: Side) -> tuple[list[tuple[Path, Path]], list[str]]:
    """Pair the files by name, or else by name without suffixes, or else by position."""
    for key in (str, lambda name: name.partition(".")[0]):
        ours, theirs = ({key(side.name(file)): file for file in side.files} for side in (a, b))
        distinct = len(ours) == len(a.files) and len(theirs) == len(b.files)
        if distinct and ours.keys() & theirs.keys():
            lines = [
                f"{len(only):,} only in {label}, such as {only[0]}."
                for label, these, those in (("A", ours, theirs), ("B", theirs, ours))
                if (only := [name for name in these if name not in those])
            ]
            return [(file, theirs[name]) for name, file in ours.items() if name in theirs], lines
    note = f"No names agree, so A's {len(a.files):,} files and B's {len(b.files):,} pair in order."
    return list(zip(a.files, b.files, strict=False)), [note]


def _reordered(a: Side, b: Side, differing: Sequence[tuple[Path, Path]]) -> list[str]:
    if not {first.stat().st_size for first, _ in differing} & {f.stat().st_size for f in b.files}:
        return []
    theirs = {_digest(file): file for file in b.files}
    moved = [(x, y) for x, _ in differing if (y := theirs.get(_digest(x)))]
    if 2 * len(moved) <= len(differing):
        return []
    return [
        f"Likely cause: another order of files ({len(moved):,} of them are in B under other "
        f"names: A's {a.name(moved[0][0])} is B's {b.name(moved[0][1])})"
    ]


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return digest("".join(map(digest, iter(lambda: stream.read(CHUNK_BYTES), b""))).encode())


def _only_where_order_matters(a: Side, b: Side, differing: Sequence[tuple[Path, Path]]) -> bool:
    """Whether a manifest shows that only images which Pillow 13 resizes height first differ."""
    return any(
        len(differing) < len(side.files)
        and all((record := side.record(file)) and record.order_matters for file in files)
        for side, files in zip((a, b), zip(*differing, strict=True), strict=True)
    )


def _common_causes(a: Side, b: Side, differing: Sequence[tuple[Path, Path]]) -> list[str]:
    examined = differing[:: -(-len(differing) // MAX_EXAMINED)]
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    gallery: list[tuple[Path, Floats]] = []
    only_tall = _only_where_order_matters(a, b, differing)
    for first, second in examined:
        try:
            readings = _read_both(a, b, first, second)
            causes = explain(*readings)
            if any(cause.name.startswith(UNRELATED) for cause in causes):
                gallery = gallery or _gallery([file for _, file in differing], second, readings[1])
                wanted = likeness(readings[0].image)
                twin, seen = max(gallery, key=lambda entry: float(entry[1] @ wanted))
                if seen @ wanted > 0.95:
                    causes = [Cause("another order of files", f"it shows B's {b.name(twin)}")]
                    if not filecmp.cmp(first, twin, shallow=False):
                        causes += explain(*_read_both(a, b, first, twin))
                elif len(gallery) < len(differing):
                    causes = [Cause(f"{UNRELATED} or another order of files", causes[-1].detail)]
        except UserError as error:
            causes = [Cause("an unreadable file", str(error))]
        for name, detail in causes:
            if only_tall and name == FILTER and detail.startswith(SLIGHTLY):
                name = "another order of passes"
                detail = "only images whose height Pillow 13 resizes first differ; see `passes`"
            counts[name] += 1
            examples.setdefault(name, f"{a.name(first)}: {detail}")
    return [
        f"Likely cause: {name}, in {count} of {len(examined)} examined ({examples[name]})"
        for name, count in counts.most_common()
    ]


def _gallery(
    files: Sequence[Path], known: Path, reading: TensorReading
) -> list[tuple[Path, Floats]]:
    """The `likeness` of each file that has the size of `known`.

    The files are read with the shape and dtype of `reading`, which saves guessing them for each.
    """
    size = known.stat().st_size
    alike = (file for file in files if file.stat().st_size == size)
    return [
        (file, likeness(read_tensor(file, reading.shape, reading.dtype.name)[0].image))
        for file in itertools.islice(alike, MAX_SEARCHED)
    ]


def _records(manifest: Path) -> dict[str, ManifestEntry]:
    records: dict[str, ManifestEntry] = {}
    # The folder may come from another tool, so a manifest in another format is not an error.
    with suppress(OSError, *_ODD_ENTRY), manifest.open("rb") as lines:
        for entry in map(json.loads, lines):
            if np.dtype(entry["dtype"]).kind in "fiub":
                before = records.get(entry["file"])
                matters = _order_matters(entry) or bool(before and before.order_matters)
                shape = parse_shape(str(entry["shape"]))
                records[entry["file"]] = ManifestEntry(shape, entry["dtype"], matters)
    return records


def _order_matters(entry: dict[str, Any]) -> bool:
    with suppress(*_ODD_ENTRY):
        height, width = entry["ori_shape"][:2]
        size = round(height * entry["scale"]["y"]), round(width * entry["scale"]["x"])
        return pillow_13_takes_height_first((height, width), size)
    return False


_ODD_ENTRY = (
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    RecursionError,
    SyntaxError,
    UserError,
)
