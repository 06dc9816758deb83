"""Write a target's data files, noting each as ours before it appears."""

from tensorbake.builder.outputs.folder import Folder, stamp_of
from tensorbake.builder.outputs.ownership import Journal, Ownership
from tensorbake.builder.state import State
from tensorbake.support.atomic import AtomicWriter

MAX_WAITING_FILES = 32
MAX_WAITING_BYTES = 32 << 20

Written = tuple[str, int, int]  # a file's digest, signature and stamp


class OutputWriter:
    """Finished files wait, and `commit` puts a batch of them in place."""

    def __init__(self, state: State, folder: Folder, to_unpublish: list[str], scratch: str) -> None:
        self._folder, self._to_unpublish, self._scratch = folder, to_unpublish, scratch
        self._ownership = Ownership(state, folder)
        self._journal = Journal(state)
        self._waiting: list[AtomicWriter] = []
        self._waiting_bytes = 0
        self.written: dict[str, Written] = {}
        self.changed = 0

    def create(self, name: str) -> AtomicWriter:
        return AtomicWriter(name, self._folder.path(name), self._scratch, self._add)

    def commit(self) -> None:
        files = [(file, self._ownership.sign(file)) for file in self._waiting]
        if changed := [file for file in self._waiting if file.changed]:
            if not self.changed:
                self._ownership.unpublish(self._to_unpublish)
            self._journal.claim(changed)
            self.changed += len(changed)
        for file, signature in files:
            if file.changed:
                if file.replaces:
                    self._ownership.make_room(file.name)
                file.install(file.current)
            self.written[file.name] = file.digest, signature, stamp_of(file.current)
        self._waiting, self._waiting_bytes = [], 0

    def close(self) -> None:
        for file in self._waiting:
            file.discard()
        self._journal.close()

    def _add(self, file: AtomicWriter) -> None:
        self._waiting.append(file)
        self._waiting_bytes += file.size
        if len(self._waiting) >= MAX_WAITING_FILES or self._waiting_bytes >= MAX_WAITING_BYTES:
            self.commit()
