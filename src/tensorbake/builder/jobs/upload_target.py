"""Mirror a finished target in object storage.

The remote provenance is deleted before anything else changes, and is uploaded last.
"""

import itertools
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.outputs.checksums import read_checksums
from tensorbake.builder.outputs.folder import CHECKSUMS, PROVENANCE
from tensorbake.builder.outputs.mirror import digest_in, mark_of, present_objects, read_mirror
from tensorbake.errors import StorageError, UserError
from tensorbake.storage import as_path, open_file, requests
from tensorbake.storage.urls import parse_url
from tensorbake.support.digests import file_digest, stream_digest
from tensorbake.support.files import write_record
from tensorbake.support.stamps import agree, stamp
from tensorbake.support.wording import some_of


def upload_target(job: TargetJob) -> None:
    checksums = job.build.folder.path(CHECKSUMS)
    wanted = read_checksums(Path(checksums)) | {CHECKSUMS: file_digest(checksums)}
    uploader = _Uploader(job, wanted)
    try:
        uploader.run()
        uploader.mirror.finished_by = job.name
    finally:
        write_record(job.state.mirror, uploader.mirror)
    job.finish(len(wanted))


class _Uploader:
    def __init__(self, job: TargetJob, wanted: dict[str, str]) -> None:
        """`wanted` has each file's digest."""
        self._job, self._wanted = job, wanted
        self._url = parse_url(str(job.build.target.upload))
        self.mirror = read_mirror(job.state, self._url)
        self.mirror.finished_by = ""

    def run(self) -> None:
        objects, present = self.mirror.objects, present_objects(self._url)
        were_ours = {name for name, (_, digest) in objects.items() if digest}
        for name in [name for name in objects if objects[name][0] != present.get(name)]:
            del objects[name]
        self._each(self._identify, present.keys() - objects.keys())
        digests = {name: digest for name, (_, digest) in objects.items()}
        changed = {name for name, digest in self._wanted.items() if digests.get(name) != digest}
        orphans = {name for name, digest in digests.items() if digest} - self._wanted.keys()
        if not (changed or orphans):
            return
        self._make_room({name for name in changed if digests.get(name) == ""}, were_ours)
        if PROVENANCE in objects:
            self._delete(PROVENANCE)
        self._each(self._send, changed - {CHECKSUMS, PROVENANCE})
        self._each(self._delete, orphans)
        self._each(self._send, changed & {CHECKSUMS})
        if names := self.mirror.stale_names(present_objects(self._url)):
            raise UserError(f"{self._url}: changed during the upload: {some_of(names)}. Run again.")
        self._job.check_run()
        self._send(PROVENANCE)
        self._job.counters.written = len(changed | {PROVENANCE})
        self._job.counters.removed = len(orphans)

    def _each(self, act: Callable[[str], None], names: Iterable[str]) -> None:
        for _ in requests.overlapped(act, sorted(names)):
            self._job.tick()

    def _identify(self, name: str) -> None:
        if found := requests.head(self._url.child(name)):
            self.mirror.objects[name] = found[0], digest_in(found[1], name)

    def _send(self, name: str) -> None:
        path, digest = self._job.build.folder.path(name), self._wanted[name]
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if stream_digest(file) != digest:
                raise UserError(
                    f"{path} differs from its digest in {CHECKSUMS}. Delete it, and run again."
                )
            sent = requests.put(self._url.child(name), file, status.st_size, mark_of(name, digest))
            if not agree(stamp(os.fstat(file.fileno())), stamp(status)):
                requests.delete(self._url.child(name))
                raise UserError(f"{path} changed during the upload. Run again.")
        self.mirror.objects[name] = sent, digest

    def _delete(self, name: str) -> None:
        requests.delete(self._url.child(name))
        del self.mirror.objects[name]

    def _make_room(self, names: set[str], were_ours: set[str]) -> None:
        """Check the objects that have an output's name but not our mark, before overwriting them.

        An object with unknown content is refused. An output that was modified there is first saved
        locally.
        """
        if not names:
            return
        earlier, others = self._earlier_checksums(), set[str]()

        def compare(name: str) -> None:
            with open_file(str(self._url.child(name))) as file:
                if stream_digest(file) not in (self._wanted[name], earlier.get(name)):
                    others.add(name)

        self._each(compare, names - ({CHECKSUMS} if earlier else set()))
        if strangers := others - were_ours - earlier.keys():
            raise UserError(
                f"{self._url} holds objects that tensorbake did not put there, at the names of "
                f"outputs: {some_of(strangers)}. Move them, or set `upload` to another prefix."
            )
        self._each(self._displace, others)

    def _earlier_checksums(self) -> dict[str, str]:
        """The remote checksums, if any. Another tool may have copied an earlier build there."""
        try:
            return read_checksums(as_path(str(self._url.child(CHECKSUMS))))
        except StorageError:
            raise
        except (UserError, FileNotFoundError):
            return {}

    def _displace(self, name: str) -> None:
        paths = (self._job.state.displaced / str(number) / name for number in itertools.count(1))
        path = next(path for path in paths if not os.path.lexists(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_file(str(self._url.child(name))) as source, open(path, "xb") as copy:
            shutil.copyfileobj(source, copy)
