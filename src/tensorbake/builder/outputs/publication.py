"""Replace the files that describe a target as a whole, so that they never describe a mixture."""

import contextlib
import os
from pathlib import Path

from tensorbake.builder.outputs.folder import CHECKSUMS, PROVENANCE, Folder
from tensorbake.builder.outputs.ownership import Journal, Ownership, all_files, record_finished
from tensorbake.builder.state import State
from tensorbake.support.atomic import AtomicWriter, move_into_place
from tensorbake.support.files import TEMPORARY_SUFFIX


class Publication:
    """Write every file with `create`, then `commit` them together."""

    def __init__(self, state: State, folder: Folder) -> None:
        self._state = state
        self._folder = folder
        self._ownership = Ownership(state, folder)
        self._signatures: dict[str, int] = {}
        self.writers: dict[str, AtomicWriter] = {}

    def create(self, name: str) -> AtomicWriter:
        path = self._folder.path(name)
        current = path if os.path.lexists(path) else str(self._state.held / name)
        return AtomicWriter(name, current, str(self._state.scratch), self._add)

    def _add(self, file: AtomicWriter) -> None:
        self.writers[file.name], self._signatures[file.name] = file, self._ownership.sign(file)

    def commit(self, data_files: list[str], data_signatures: list[int]) -> tuple[int, int]:
        """Delete our files that are no longer wanted, and put the new ones in place.

        Returns how many files were written, and how many removed.
        """
        state, folder = self._state, self._folder
        ours = all_files(state, folder)
        # A kill during a copy from another file system leaves a temporary file among the outputs.
        for name in {name.rpartition("/")[0]: name for name in ours}.values():
            for leftover in Path(folder.path(name)).parent.glob(f".*{TEMPORARY_SUFFIX}"):
                leftover.unlink(missing_ok=True)
        orphans = ours.difference(data_files, self.writers)
        changed = [name for name, writer in self.writers.items() if writer.changed]
        if changed or orphans:
            self._ownership.unpublish([PROVENANCE])
        removed = self._ownership.remove(orphans)
        self._ownership.unpublish(changed)
        with contextlib.closing(Journal(state)) as journal:
            for name in sorted(self.writers, key=lambda n: (n == PROVENANCE, n == CHECKSUMS)):
                if self.writers[name].changed:
                    journal.claim([self.writers[name]])
                    self.writers[name].install(folder.path(name))
                elif not os.path.lexists(folder.path(name)):
                    move_into_place(str(state.held / name), folder.path(name))
        signatures = [*data_signatures, *self._signatures.values()]
        record_finished(state, data_files, list(self.writers), signatures)
        return len(changed), removed
