"""Replace the files that describe a target as a whole, so that they never describe a mixture."""

import contextlib
import os
from collections.abc import Iterator

from tensorbake.builder.outputs.draft import Draft, move_into_place
from tensorbake.builder.outputs.folder import CHECKSUMS, PROVENANCE, Folder, is_plain_name
from tensorbake.builder.outputs.ownership import (
    Journal,
    Ownership,
    finished_files,
    journalled_names,
    mark_of,
    record_finished,
    remove_leftovers,
)
from tensorbake.builder.state import State


class Publication:
    """Draft every file with `create`, then `commit` them together."""

    def __init__(self, state: State, folder: Folder) -> None:
        self._state = state
        self._folder = folder
        self._ownership = Ownership(state, folder)
        self._marks: dict[str, int] = {}
        self.drafts: dict[str, Draft] = {}

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Draft]:
        path = self._folder.path(name)
        current = path if os.path.lexists(path) else str(self._state.held / name)
        with Draft(current, str(self._state.scratch)) as draft:
            yield draft
            draft.end()
            if not draft.changed and not self._ownership.is_ours(name, current, draft.digest):
                draft.write_anew()
            self._marks[name] = mark_of(name, draft.close())
        self.drafts[name] = draft

    def commit(self, data_files: list[str], data_marks: list[int]) -> tuple[int, int]:
        """Delete our files that are no longer wanted, and put the drafts in place.

        Returns how many files were written, and how many removed.
        """
        state, folder = self._state, self._folder
        finished, journalled = finished_files(state, folder), journalled_names(state)
        remove_leftovers(folder, {name.rpartition("/")[0]: name for name in journalled}.values())
        orphans = journalled.union(finished.data, finished.published)
        orphans = set(filter(is_plain_name, orphans.difference(data_files, self.drafts)))
        changed = [name for name, draft in self.drafts.items() if draft.changed]
        if changed or orphans:
            self._ownership.withdraw([PROVENANCE])
        removed = self._ownership.remove(orphans)
        self._ownership.withdraw(changed)
        with contextlib.closing(Journal(state)) as journal:
            for name in sorted(self.drafts, key=lambda n: (n == PROVENANCE, n == CHECKSUMS)):
                if name in changed:
                    journal.claim(name, self._marks[name])
                    self.drafts[name].install(folder.path(name))
                elif not os.path.lexists(folder.path(name)):
                    move_into_place(str(state.held / name), folder.path(name))
        record_finished(state, data_files, list(self.drafts), [*data_marks, *self._marks.values()])
        return len(changed), removed
