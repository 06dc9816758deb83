"""Write a target's data files, noting each as ours before it appears."""

import contextlib
from collections.abc import Iterator

from tensorbake.builder.outputs.atomic import AtomicWriter
from tensorbake.builder.outputs.folder import Folder, stamp_of
from tensorbake.builder.outputs.ownership import Journal, Ownership, signature_of
from tensorbake.builder.state import State

Written = tuple[str, int, int]  # a file's digest, signature and stamp


class OutputWriter:
    def __init__(self, state: State, folder: Folder, to_unpublish: list[str], scratch: str) -> None:
        self._folder, self._to_unpublish, self._scratch = folder, to_unpublish, scratch
        self._ownership = Ownership(state, folder)
        self._journal = Journal(state)
        self.written: dict[str, Written] = {}
        self.changed = 0

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[AtomicWriter]:
        path = self._folder.path(name)
        with AtomicWriter(path, self._scratch) as writer:
            yield writer
            writer.end()
            # Another's file is never taken over, or a later run would delete it.
            if not writer.changed and not self._ownership.is_ours(name, path, writer.digest):
                writer.write_anew()
            signature = signature_of(name, writer.close())
            if writer.changed:
                if not self.changed:
                    self._ownership.unpublish(self._to_unpublish)
                if writer.replaces:
                    self._ownership.make_room(name)
                self._journal.claim(name, signature)
                writer.install(path)
                self.changed += 1
        self.written[name] = writer.digest, signature, stamp_of(path)

    def close(self) -> None:
        self._journal.close()
