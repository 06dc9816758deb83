"""Put a target's plan together. A plan is a value, and making one changes no output."""

import os
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tensorbake.builder.origin import refuse_demo_over_real
from tensorbake.builder.outputs.folder import CHECKSUMS
from tensorbake.builder.outputs.ownership import finished_files
from tensorbake.builder.plan.fingerprints import place_of
from tensorbake.builder.plan.job_specs import job_specs, upload_spec
from tensorbake.builder.plan.model_check import check_model, rank_warnings
from tensorbake.builder.plan.other_mounts import restore_stamps
from tensorbake.builder.plan.overlaps import refuse_shared_folder
from tensorbake.builder.plan.resolve import Resolved, folder_of, resolve
from tensorbake.builder.plan.staleness import Jobs, StalenessCheck
from tensorbake.builder.records import Build, DecodeShard, Fingerprints, Schedule
from tensorbake.builder.state import State
from tensorbake.config.model import Config
from tensorbake.formats import find_format
from tensorbake.samples import Sample
from tensorbake.support.files import read_record

if TYPE_CHECKING:
    from tensorbake.builder.plan.upload import Upload


class Execution(NamedTuple):
    """How the jobs will run. None of this affects the outputs."""

    cores: int | None = 1  # None on a cluster
    use_conda: bool = False
    # Snakemake runs a job again if its inputs change, unless our profile tells it not to.
    keeps_inputs: bool = False
    latency: float = 0  # how many seconds another node's files may take to show


@dataclass(frozen=True)
class Plan:
    resolved: Resolved
    execution: Execution
    state: State
    build: Build
    jobs: Jobs
    upload: "Upload | None" = None

    @property
    def stale(self) -> frozenset[str]:
        return self.jobs.stale

    @property
    def has_work(self) -> bool:
        return bool(self.stale or (self.upload and self.upload.reason))

    @property
    def goals(self) -> list[str]:
        """The jobs that the target's rule asks for.

        The `emit_shard` jobs are listed too, because Snakemake would not remake a missing
        intermediate file.
        """
        last = [self.build.publish_job, *([self.upload.job] if self.upload else [])]
        return [*(shard.job for shard in self.build.emit_shards), *last]

    @property
    def to_decode(self) -> dict[str, int]:
        """The number of samples of each stale `decode_shard` job."""
        return {s.job: s.count for s in self.build.decode_shards if s.job in self.stale}

    @property
    def to_emit(self) -> dict[str, int]:
        return {s.job: self.jobs.size_of(s) for s in self.build.emit_shards if s.job in self.stale}

    @property
    def streams(self) -> bool:
        """Whether files are written before every image has been decoded."""
        return not any(self.build.screen_job in self.build.jobs[job].inputs for job in self.to_emit)

    def samples_of(self, shard: DecodeShard) -> list[Sample]:
        return self.resolved.splits[shard.split][shard.start : shard.start + shard.count]


class _LastRun(msgspec.Struct):
    fingerprints: Fingerprints


def make_plan(config: Config, name: str, execution: Execution | None = None) -> Plan:
    execution = execution or Execution()
    resolved, folder = resolve(config, name), folder_of(config, name)
    state = State.of_target(config.output_dir, name)
    target, output = resolved.target, resolved.format
    refuse_shared_folder(config, name, folder, output.folders(resolved.splits))
    if resolved.is_demo:
        refuse_demo_over_real(str(target.dataset), state, folder)
    cache_dir = config.cache_dir if target.cache else str(state.passing_pixels)
    model_inputs = check_model(config, resolved)
    resolved.notes.extend(rank_warnings(resolved, model_inputs))
    arguments = config, resolved, folder, cache_dir, execution.use_conda, model_inputs
    check, last = StalenessCheck(*arguments), read_record(state.build, _LastRun)
    is_other = last and last.fingerprints.sources != check.fingerprints.sources
    if is_other and restore_stamps(state, chain(*resolved.splits.values())):
        check = StalenessCheck(*arguments)
    jobs = check.jobs()

    # Waiting for validation keeps earlier outputs intact if an image is bad. A first build has no
    # outputs to protect, so each shard is written as soon as it is decoded, in the same cluster
    # job.
    has_outputs = state.owned.exists() or os.path.exists(folder.path(CHECKSUMS))
    all_wait = execution.keeps_inputs or jobs.positions_shift
    stale_wait = has_outputs or output.names_need_pixels
    # If the run only repairs damaged outputs, the published descriptions stay valid.
    stays_true = (
        not jobs.stale or read_record(state.fingerprints, Fingerprints) == jobs.fingerprints
    )
    specs, upload = job_specs(resolved, jobs, execution.cores, all_wait, stale_wait), None
    if target.upload:
        from tensorbake.builder.plan.upload import plan_upload

        upload = plan_upload(resolved, state, jobs)
        specs[upload.job] = upload_spec(jobs)
    functions = [*resolved.tensors.functions, *resolved.hooks]
    build = Build(
        name=name,
        target=target,
        dataset=msgspec.to_builtins(resolved.dataset),
        tensors=resolved.tensors.specs,
        code_files={k: v for one in functions for k, v in one.code.files.items()},
        place=place_of(resolved),
        format=find_format(target.format, name),
        model_inputs=model_inputs,
        folder=folder,
        cache_dir=cache_dir,
        limits=config.limits,
        skip=config.on_error == "skip",
        counts={split: len(samples) for split, samples in resolved.splits.items()},
        class_names=resolved.class_names,
        **{field: getattr(jobs, field) for field in Schedule.__struct_fields__},
        jobs=specs,
        has_outputs=has_outputs,
        to_unpublish=[] if stays_true else finished_files(state, folder).published,
        latency=execution.latency,
    )
    return Plan(resolved, execution, state, build, jobs, upload)
