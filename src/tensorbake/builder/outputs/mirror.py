"""What is known of a target's copy in object storage.

Each object that we upload carries a mark in its metadata: its digest, and a digest of its name. The
mark is enough to show that the object is ours and what it holds. The local `Mirror` record only
saves requesting the marks again.
"""

from msgspec import Struct, field

from tensorbake.builder.state import State
from tensorbake.storage import requests
from tensorbake.storage.requests import Version
from tensorbake.storage.urls import Url
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import read_record

VERSION = 1  # of the mark


class Mirror(Struct):
    url: str
    finished_by: str = ""  # the job that completed the upload
    # By name: the version that was seen, and its digest, which is "" if it is not ours.
    objects: dict[str, tuple[Version, str]] = field(default_factory=dict)

    def stale_names(self, present: dict[str, Version]) -> list[str]:
        """The names of our objects that have been removed or replaced."""
        return [
            name
            for name, (version, digest) in self.objects.items()
            if digest and present.get(name) != version
        ]


def read_mirror(state: State, url: Url) -> Mirror:
    kept = read_record(state.mirror, Mirror)
    return kept if kept and kept.url == str(url) else Mirror(str(url))


def present_objects(url: Url) -> dict[str, Version]:
    return {name: version for name, version in requests.list_below(url).items() if name}


def mark_of(name: str, digest: str) -> str:
    return f"{VERSION}-{digest}-{fingerprint(name)[:16]}"


def digest_in(mark: str, name: str) -> str:
    """The digest in a mark, or "" if the object is not ours or was copied from another name."""
    digest = "".join(mark.split("-")[1:2])
    return digest if mark == mark_of(name, digest) else ""
