"""Estimate the disk space that a plan needs, and check that it is free."""

import os
import statistics
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tensorbake.builder.outputs.ownership import all_files
from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.plan.probing import probed_sizes
from tensorbake.cache import pixels_folder
from tensorbake.cache.packs import count_entries
from tensorbake.containers.row_groups import files_of, needs_no_copy
from tensorbake.errors import UserError
from tensorbake.support.wording import size_text

DESCRIPTION_BYTES = 1000  # a sample's share of the manifest, the checksums and the bookkeeping
BOOKKEEPING_FILES = 30
TWO_SIZES = ((375, 500), (600, 400))


class Need(NamedTuple):
    outputs: int
    cache: int
    files: int


def most_needed(plan: Plan) -> Need:
    """An upper bound, which assumes that nothing on disk can be reused or replaced."""
    output, (cached, written) = plan.resolved.format, _sample_bytes(plan)
    to_emit, to_decode = sum(plan.to_emit.values()), sum(plan.to_decode.values())
    if not plan.build.target.cache and plan.streams:
        to_decode = min(to_decode, 4 * max(plan.to_decode.values(), default=0))
    outputs = output.estimate_bytes(to_emit, written) + to_emit * DESCRIPTION_BYTES
    cache = to_decode * cached + _unpacked_bytes(plan)
    return Need(outputs, cache, output.file_count(to_emit) + BOOKKEEPING_FILES)


def needed(plan: Plan) -> Need:
    """`most_needed`, minus the outputs to be replaced and the pixels that may be cached."""
    if not plan.stale:
        return Need(0, 0, 0)
    build, output, most = plan.build, plan.resolved.format, most_needed(plan)
    total, (cached, written) = sum(build.counts.values()), _sample_bytes(plan)
    present = [_size(build.folder.path(name)) for name in all_files(plan.state, build.folder)]
    outputs = sum(output.estimate_bytes(count, written) for count in build.counts.values())
    folders = (pixels_folder(build.cache_dir) / tensor.key for tensor in output.tensors.inputs)
    missing = total - min(map(count_entries, folders))
    return Need(
        min(most.outputs, max(0, outputs + total * DESCRIPTION_BYTES - sum(present))),
        min(most.cache, max(0, missing) * cached + _unpacked_bytes(plan)),
        max(0, most.files - len(present)),
    )


def check_fit(plans: Iterable[Plan]) -> None:
    plans = [plan for plan in plans if plan.stale]
    if _shortfall(plans, map(most_needed, plans)) and (
        problem := _shortfall(plans, map(needed, plans))
    ):
        raise UserError(
            f"not enough disk space: {problem}. Free some (`tensorbake gc` trims the cache), "
            "set another `output_dir` or `cache_dir`, or set `check_disk: false` to try anyway."
        )


def full_disk(plan: Plan) -> str | None:
    """A message if a disk is full, in which case a job could not even write down its error."""
    for path in (str(plan.state.root), plan.build.folder.shown, plan.build.cache_dir):
        status = os.statvfs(_existing(path))
        if status.f_files and status.f_favail < 2:
            return f"{path}: no space left on device, as it has no free inodes"
        if status.f_blocks and status.f_bavail < 2:
            return f"{path}: no space left on device"
    return None


def _unpacked_bytes(plan: Plan) -> int:
    """The size of the unpacked copies of archives and row groups that the jobs must make."""
    sources = {tensor.source for tensor in plan.resolved.tensors.inputs}
    sizes: dict[bytes, int] = {}
    for shard in (shard for shard in plan.build.decode_shards if shard.job in plan.stale):
        files = files_of(plan.samples_of(shard), sources)
        if copies := {f.unpacking.copy: f.unpacking.size for f in files if f.unpacking}:
            spared = needs_no_copy(files, len(plan.build.decode_shards))
            sizes |= {copy: size for copy, size in copies.items() if copy not in spared}
    return sum(size for copy, size in sizes.items() if not os.path.exists(copy))


def _sample_bytes(plan: Plan) -> tuple[int, int]:
    """A sample's bytes in the cache and in the outputs. If they vary, a few headers are read."""
    tensors = plan.resolved.tensors
    varies = len(set(map(tensors.estimate_bytes, TWO_SIZES))) > 1
    if not (varies and (sizes := probed_sizes(plan.resolved, plan.build.limits, guess=True))):
        return tensors.estimate_bytes()
    cached, written = zip(*map(tensors.estimate_bytes, sizes), strict=True)
    return round(statistics.fmean(cached)), round(statistics.fmean(written))


def _shortfall(plans: list[Plan], needs: Iterable[Need]) -> str | None:
    sizes, files = Counter[int](), Counter[int]()
    for plan, need in zip(plans, needs, strict=True):
        outputs = (plan.build.folder.shown, need.outputs, need.files)
        for path, size, count in (outputs, (plan.build.cache_dir, need.cache, 0)):
            device, status = _existing(path).stat().st_dev, os.statvfs(_existing(path))
            sizes[device] += size
            files[device] += count
            if sizes[device] > (free := status.f_bavail * status.f_frsize):
                wanted = size_text(sizes[device])
                return f"about {wanted} is needed where {path} lies, and {size_text(free)} is free"
            if status.f_files and files[device] > status.f_favail:
                return (
                    f"about {files[device]:,} files are needed where {path} lies, and "
                    f"{status.f_favail:,} inodes are free"
                )
    return None


def _existing(path: str) -> Path:
    return next(parent for parent in Path(path, "_").absolute().parents if parent.exists())


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0
