"""Run the functions of a target's `lists`, and collect the files that they write."""

import contextlib
import functools
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.jobs.manifest import write_manifest
from tensorbake.builder.records import Receipt
from tensorbake.errors import UserError
from tensorbake.formats import Create
from tensorbake.formats._names import find_clashes
from tensorbake.support.processes import isolated
from tensorbake.support.wording import printable
from tensorbake.user_code import Call
from tensorbake.user_code.function import UserFunction, describe_value
from tensorbake.user_code.reads import Read

SUBJECT = "`lists`"
TAKES = ("the rows", "a folder")


class SideFiles(NamedTuple):
    paths: dict[str, Path]  # each file's temporary path, by its name in the target
    reads: list[Read]
    remarks: list[str]

    def copy(self, create: Create) -> None:
        for name, path in self.paths.items():
            with path.open("rb") as source, create(name) as file:
                shutil.copyfileobj(source, file)


@contextlib.contextmanager
def make_side_files(
    job: TargetJob, receipts: Sequence[Receipt], taken: Collection[str]
) -> Iterator[SideFiles]:
    """Run each function in its own process. `taken` has the names of the target's other files."""
    made, owners = SideFiles({}, [], []), dict.fromkeys(taken, "tensorbake")
    with tempfile.TemporaryDirectory(dir=job.state.scratch) as scratch:
        for number, call in enumerate(job.build.target.list_functions):
            folder = Path(scratch, str(number), "files").resolve()
            folder.mkdir(parents=True)
            work = functools.partial(_write, job, receipts, call, folder)
            reads, tensors = isolated(work, SUBJECT)
            made.reads.extend(reads)
            if not (paths := _files_in(folder, call)):
                made.remarks.append(f"warning: {call.name} left no file in its folder")
            _refuse_clashes(paths, dict.fromkeys(tensors, "tensorbake") | owners, call)
            owners |= dict.fromkeys(paths, call.function)
            made.paths.update(paths)
        yield made


def _write(
    job: TargetJob, receipts: Sequence[Receipt], call: Call, folder: Path
) -> tuple[list[Read], set[str]]:
    """Run one function. Returns its reads, and the files that the manifest's rows name."""
    manifest = io.BytesIO()
    write_manifest(job, receipts, manifest)
    rows = msgspec.json.Decoder().decode_lines(manifest.getbuffer())
    named = {one["file"] for row in rows for one in (row, *row.get("tensors", {}).values())}
    function, escapes = UserFunction(call, TAKES), list[str]()
    job.check_code([function])
    protected = [os.path.realpath(path) for path in (job.build.folder.root, job.state.root)]

    def guard(path: str) -> None:
        real = Path(os.path.realpath(path))
        is_near = path.startswith(f"{folder}/") or any(map(real.is_relative_to, protected))
        if is_near and not real.is_relative_to(folder):
            escapes.append(path.removeprefix(f"{folder}/"))
            raise PermissionError(path)

    def use(write: Callable[..., Any]) -> str | None:
        returned = write(rows, folder)
        return None if returned is None else describe_value(returned)

    try:
        returned = function.run_or_stop(use, SUBJECT, given=f"{folder}/", guard=guard)
        function.check_reads()
        escapes += [f"../{name}" for name in os.listdir(folder.parent) if name != folder.name]
    except (UserError, PermissionError):
        if not escapes:
            raise
    if not (escapes or any(folder.iterdir())):
        if returned:
            raise UserError(
                f"{SUBJECT}: {call.function} must write files into its folder, and only returned "
                f"{returned}"
            )
        escapes = [os.fsdecode(path) for path in sorted(function.written) if os.path.isfile(path)]
    if escapes:
        raise UserError(
            f"{SUBJECT}: {call.function} must write into the folder that it is given, and "
            f"{printable(escapes[0])} lies outside it"
        )
    return function.reads(), named


def _files_in(folder: Path, call: Call) -> dict[str, Path]:
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            name, mode = path.relative_to(folder).as_posix(), path.lstat().st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) or not name.isprintable():
                raise UserError(
                    f"{SUBJECT}: {call.function} left {printable(name)} in its folder. A target "
                    "holds only plain files with printable names, and no links."
                )
            if stat.S_ISREG(mode):
                found[name] = path
    return dict(sorted(found.items()))


def _refuse_clashes(names: Collection[str], owners: dict[str, str], call: Call) -> None:
    claims = chain(owners.items(), zip(names, repeat(call.function)))
    for name, first, second, _ in find_clashes(claims):
        raise UserError(
            f"{SUBJECT}: {call.function} wrote {name}, and "
            f"{second if first == call.function else first} needs that name. Choose another."
        )
