"""Write a target's data files, noting each as ours before it appears."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from tensorbake.builder.outputs.draft import Draft
from tensorbake.builder.outputs.folder import Folder, stamp_of
from tensorbake.builder.outputs.ownership import Journal, Ownership, mark_of
from tensorbake.builder.state import State


class Written(NamedTuple):
    digest: str
    mark: int
    stamp: int


class OutputWriter:
    def __init__(self, state: State, folder: Folder, to_withdraw: list[str], scratch: str) -> None:
        self._folder, self._to_withdraw, self._scratch = folder, to_withdraw, scratch
        self._ownership = Ownership(state, folder)
        self._journal = Journal(state)
        self.written: dict[str, Written] = {}
        self.changed = 0

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Draft]:
        path = self._folder.path(name)
        with Draft(path, self._scratch) as draft:
            yield draft
            draft.end()
            # Another's file is never taken over, or a later run would delete it.
            if not draft.changed and not self._ownership.is_ours(name, path, draft.digest):
                draft.write_anew()
            mark = mark_of(name, draft.close())
            if draft.changed:
                if not self.changed:
                    self._ownership.withdraw(self._to_withdraw)
                if draft.replaces:
                    self._ownership.make_room(name)
                self._journal.claim(name, mark)
                draft.install(path)
                self.changed += 1
        self.written[name] = Written(draft.digest, mark, stamp_of(path))

    def close(self) -> None:
        self._journal.close()
