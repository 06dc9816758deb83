"""The ILSVRC2012 devkit: its order of classes, their names, and the validation ground truth."""

import functools
import io
from pathlib import Path

from msgspec import Struct

from tensorbake.containers.files import Files
from tensorbake.containers.listings import indexed
from tensorbake.datasets import Context
from tensorbake.errors import UserError
from tensorbake.samples import file_name
from tensorbake.support.text import numbered_lines, read_text

NAME = "ILSVRC2012_devkit_t12"
META = "meta.mat"
GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip", ".gz", ".tar.bz2", ".tar.xz", ".tar.zst")


class Classes(Struct):
    """The classes' wnids and descriptions, indexed by `ILSVRC2012_ID - 1`."""

    wnids: list[str]
    words: list[str]


class Devkit(Struct):
    classes: Classes
    truth: list[int]  # the `ILSVRC2012_ID` of each validation image, from number 1

    def wnids_by_name(self) -> dict[str, str]:
        wnids = self.classes.wnids
        return {validation_stem(n): wnids[id_ - 1] for n, id_ in enumerate(self.truth, 1)}


def validation_stem(number: int) -> str:
    return f"ILSVRC2012_val_{number:08d}"


@functools.cache
def packaged_classes() -> Classes:
    """The 1,000 classes that ship with tensorbake. Each is named by its wnid."""
    wnids = Path(__file__).with_name("wnids.txt").read_text().split()
    return Classes(wnids, wnids)


def is_devkit(path: Path) -> bool:
    """Whether a `labels` path is meant as a devkit, rather than as a table of names."""
    if path.name in (META, GROUND_TRUTH):
        return True
    is_a_table = path.name.lower().endswith((".txt.gz", ".csv.gz"))
    return path.is_dir() or (path.name.lower().endswith(_ARCHIVE_SUFFIXES) and not is_a_table)


def find_devkit(folders: list[Path]) -> Path | None:
    for folder in folders:
        for suffix in _ARCHIVE_SUFFIXES:
            if (archive := folder / (NAME + suffix)).is_file():
                return archive
        for unpacked in (folder, folder / "devkit"):
            if _data_folder(unpacked):
                return unpacked
    return None


def read_devkit(path: Path, context: Context) -> Devkit:
    if path.name in (META, GROUND_TRUTH):
        path = path.parent
    if not path.is_dir():
        return indexed(path, Devkit, lambda: _read_archive(path, context), context.index_dir)[0]
    if not (folder := _data_folder(path)):
        raise UserError(f"{path} is not the devkit: it holds no {GROUND_TRUTH}")
    classes = packaged_classes()
    if (meta := folder / META).exists():
        classes, _ = indexed(
            meta, Classes, lambda: _parse_meta(meta.read_bytes(), str(meta)), context.index_dir
        )
    truth = folder / GROUND_TRUTH
    return Devkit(classes, _parse_truth(read_text(truth), classes, str(truth)))


def _data_folder(path: Path) -> Path | None:
    folders = (path, path / "data", path / NAME / "data")
    return next((folder for folder in folders if (folder / GROUND_TRUTH).is_file()), None)


def _read_archive(path: Path, context: Context) -> Devkit:
    files = Files(path, None, context.limits)  # It is read once, so it needs no copy in the cache.
    members = {file_name(member): member for member in files.tree().others}
    if GROUND_TRUTH not in members:
        raise UserError(f"{path} is not the devkit: it holds no {GROUND_TRUTH}")
    classes, truth = packaged_classes(), members[GROUND_TRUTH]
    if meta := members.get(META):
        classes = _parse_meta(files.read_once(meta), files.describe(meta))
    return Devkit(classes, _parse_truth(files.text(truth), classes, files.describe(truth)))


def _parse_meta(data: bytes, where: str) -> Classes:
    from scipy.io import loadmat

    try:
        synsets = loadmat(io.BytesIO(data), squeeze_me=True)["synsets"].reshape(-1)
        by_id = {int(s["ILSVRC2012_ID"]): (str(s["WNID"]), str(s["words"])) for s in synsets}
    except Exception as error:  # scipy raises many exception types for a damaged file.
        raise UserError(f"{where} is damaged, or is not the devkit's: {error}") from None
    # The ids past 1,000 are WordNet's inner nodes, not classes.
    ids = sorted(id_ for id_ in by_id if id_ <= 1000)
    if ids != list(range(1, len(ids) + 1)):
        raise UserError(f"{where}: the ILSVRC2012_ID of its classes must count from 1 without gaps")
    return Classes([by_id[id_][0] for id_ in ids], [by_id[id_][1] for id_ in ids])


def _parse_truth(text: str, classes: Classes, where: str) -> list[int]:
    truth = []
    for number, line in numbered_lines(text):
        if not line.isdecimal() or not 1 <= int(line) <= len(classes.wnids):
            raise UserError(
                f"{where}, line {number}: expected a number from 1 to {len(classes.wnids)}, "
                f"not `{line:.60}`"
            )
        truth.append(int(line))
    return truth
