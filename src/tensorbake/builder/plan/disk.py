"""How much disk a plan needs, and whether that is there."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tensorbake.builder.outputs.ownership import all_files
from tensorbake.builder.plan.staleness import Plan
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.errors import UserError
from tensorbake.support.wording import size_text

DESCRIPTION_BYTES = 1000  # a sample's share of the manifest, the checksums and the bookkeeping


class Need(NamedTuple):
    outputs: int
    cache: int


def most_needed(plan: Plan) -> Need:
    """As if nothing that is on disk could be reused or replaced. This costs no look at it."""
    build = plan.build
    to_emit = sum(plan.size_of(bundle) for bundle in build.bundles if bundle.job in plan.stale)
    to_decode = sum(shard.count for shard in build.shards if shard.job in plan.stale)
    outputs = plan.resolved.format.estimate_bytes(to_emit) + to_emit * DESCRIPTION_BYTES
    return Need(outputs, to_decode * plan.resolved.pipeline.estimate_bytes()[0])


def needed(plan: Plan) -> Need:
    """Less the outputs that will be replaced, and the pixels that the cache may hold."""
    build, pipeline, most = plan.build, plan.resolved.pipeline, most_needed(plan)
    if not plan.stale:
        return most
    total = sum(build.counts.values())
    present = sum(_size(build.folder.path(name)) for name in all_files(plan.state, build.folder))
    outputs = sum(map(plan.resolved.format.estimate_bytes, build.counts.values()))
    cached = PixelStore(build.cache_dir, pipeline.prepare_key(), build.limits).count()
    return Need(
        min(most.outputs, max(0, outputs + total * DESCRIPTION_BYTES - present)),
        min(most.cache, max(0, total - cached) * pipeline.estimate_bytes()[0]),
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


def _shortfall(plans: list[Plan], needs: Iterable[Need]) -> str | None:
    totals: dict[int, int] = defaultdict(int)
    for plan, need in zip(plans, needs, strict=True):
        places = (plan.build.folder.shown, plan.build.cache_dir)
        for place, size in zip(places, need, strict=True):
            existing = next(p for p in (Path(place, "_").absolute().parents) if p.exists())
            totals[device := existing.stat().st_dev] += size
            if totals[device] > (free := shutil.disk_usage(existing).free):
                wanted = size_text(totals[device])
                return f"about {wanted} is needed where {place} lies, and {size_text(free)} is free"
    return None


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0
