"""Recognise the last run's sources through another mount, or after a remount."""

from collections.abc import Iterable
from itertools import chain

from tensorbake.builder.state import State
from tensorbake.samples import Sample
from tensorbake.support.files import read_record, write_record
from tensorbake.support.stamps import FolderState, can_stand_for

Folders = dict[bytes, FolderState | None]


def record_folders(state: State, samples: Iterable[Sample]) -> None:
    folders = {file.path.rpartition(b"/")[0] for file in _files(samples)}
    if not state.first_run.exists():
        state.first_run.write_bytes(b"")
    write_record(state.folders, {folder: FolderState.of(folder) for folder in folders})


def restore_stamps(state: State, samples: Iterable[Sample]) -> bool:
    """Restore the last run's stamp to each file that differs only by its mount.

    Returns whether any stamp was restored.
    """
    same = {
        folder
        for folder, then in (read_record(state.folders, Folders) or {}).items()
        if (now := FolderState.of(folder)) and now.has_same_files(then)
    }
    shards = (read_record(path, list[Sample]) or [] for path in state.samples.glob("*"))
    stamps = {file.path: file.stamp for file in _files(chain.from_iterable(shards))} if same else {}
    restored = False
    for file in _files(samples):
        earlier = stamps.get(file.path, file.stamp)
        if (
            earlier != file.stamp
            and file.path.rpartition(b"/")[0] in same
            and can_stand_for(earlier, file.stamp, file.path, state.first_run)
        ):
            file.stamp, restored = earlier, True
    return restored


def _files(samples: Iterable[Sample]) -> list[Sample]:
    files = list(samples)
    return files + [file for one in files if one.partners for file in one.partners.values()]
