"""Replace the files that describe a target as a whole, so that they never describe a mixture."""

import contextlib
import os
from collections.abc import Iterator

from tensorbake.builder.outputs.draft import Draft, drafting, move_into_place
from tensorbake.builder.outputs.folder import CHECKSUMS, PROVENANCE, Folder
from tensorbake.builder.outputs.ownership import (
    Journal,
    Keeper,
    Owned,
    all_files,
    record_sealed_files,
    remove_files,
    withdraw,
)
from tensorbake.builder.state import State


class Publication:
    """Draft every file with `create`, then `commit` them together."""

    def __init__(self, state: State, folder: Folder) -> None:
        self._state = state
        self._folder = folder
        self.drafts: dict[str, Draft] = {}

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Draft]:
        path = self._folder.path(name)
        current = path if os.path.lexists(path) else str(self._state.held / name)
        with drafting(current, str(self._state.scratch)) as draft:
            yield draft
            draft.close()
        self.drafts[name] = draft

    def commit(self, data_files: list[str]) -> tuple[int, int]:
        """Delete our files that are no longer wanted, and put the drafts in place.

        Returns how many files were written, and how many removed.
        """
        state, folder = self._state, self._folder
        orphans = all_files(state, folder).difference(data_files, self.drafts)
        changed = [name for name, draft in self.drafts.items() if draft.changed]
        keeper = Keeper(state, folder)
        for name in changed:
            keeper.make_room(name)
        if changed or orphans:
            withdraw(state, folder, [PROVENANCE, *changed])
        removed = remove_files(folder, orphans)
        with contextlib.closing(Journal(state)) as journal:
            for name in sorted(self.drafts, key=lambda n: (n == PROVENANCE, n == CHECKSUMS)):
                if name in changed:
                    journal.claim(name)
                    self.drafts[name].install(folder.path(name))
                elif not os.path.lexists(folder.path(name)):
                    move_into_place(str(state.held / name), folder.path(name))
        record_sealed_files(state, Owned(data_files, list(self.drafts)))
        return len(changed), removed
