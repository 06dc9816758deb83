"""Decide whether a target must be uploaded. It costs one listing."""

import contextlib

from msgspec import Struct

from tensorbake.builder.origin import DemoOverReal
from tensorbake.builder.outputs.folder import PROVENANCE
from tensorbake.builder.outputs.mirror import present_objects, read_mirror
from tensorbake.builder.plan.attempts import Attempts
from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.plan.staleness import Jobs
from tensorbake.builder.provenance import read_provenance
from tensorbake.builder.state import UPLOADED, State
from tensorbake.storage import as_path
from tensorbake.storage.urls import Url, parse_url
from tensorbake.support.digests import fingerprint
from tensorbake.support.wording import some_of


class Upload(Struct, frozen=True):
    url: Url
    job: str
    reason: str  # why it is stale, or ""


def plan_upload(resolved: Resolved, state: State, jobs: Jobs) -> Upload:
    """Plan the upload. This runs before the build, so a bad bucket or credential fails early."""
    url, attempts = parse_url(str(resolved.target.upload)), Attempts(state)
    present, mirror = present_objects(url), read_mirror(state, url)
    if resolved.is_demo and PROVENANCE in present:
        _refuse_real(url, resolved)
    key, reason = fingerprint(jobs.publish_job, url), ""
    if jobs.stale or attempts.existing(UPLOADED, key) != mirror.finished_by:
        reason = "this build has not been uploaded"
    elif names := mirror.stale_names(present):
        reason = f"objects were removed or replaced there: {some_of(names)}"
    return Upload(url, attempts.name(UPLOADED, key, not reason).name, reason)


def _refuse_real(url: Url, resolved: Resolved) -> None:
    with contextlib.suppress(LookupError):
        if not read_provenance(as_path(str(url)))["dataset"]["demo"]:
            raise DemoOverReal(
                f"{url} was built from real data, and no path is set now, so demo data would "
                f"replace it. Add `--config {resolved.target.dataset}=PATH`."
            )
