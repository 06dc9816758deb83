"""What the planner tells the jobs, and what each stage leaves for the next."""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct

from tensorbake.builder.model import ModelInput
from tensorbake.builder.outputs.folder import Folder
from tensorbake.cache.packs import Location
from tensorbake.config.model import Target
from tensorbake.formats import BaseFormat, Contents, format_class
from tensorbake.imaging import Size
from tensorbake.recipes.pipeline import CORE, TensorSpec
from tensorbake.recipes.tensors import Outputs, TensorDefinition, TensorSet
from tensorbake.support.limits import Limits
from tensorbake.support.plugins import Plugin
from tensorbake.support.validation import validate
from tensorbake.user_code.reads import Read


class DecodeShard(Struct, frozen=True):
    """Consecutive samples of one split: the work of one `decode_shard` job."""

    job: str
    split: str
    start: int
    count: int


class EmitShard(Struct, frozen=True):
    """Consecutive output files of one split: the work of one `emit_shard` job."""

    job: str
    split: str
    first_file: int
    stop_file: int
    sources: list[int]  # indices in `Build.decode_shards`


class JobSpec(Struct, frozen=True, kw_only=True):
    """All that a rule needs to know of one job."""

    inputs: list[str]
    environment: str = CORE
    threads: int = 1
    mem_mb: int
    minutes: int
    group: str | None = None
    priority: int = 0
    covers: str = "all samples"  # in words, for a dry run


class Planned(Protocol):
    """What every job finds in its run's plan, be it a target's or an evaluation's."""

    @property
    def jobs(self) -> Mapping[str, JobSpec]: ...

    @property
    def code_files(self) -> Mapping[str, str]: ...

    @property
    def latency(self) -> float: ...


class RunJobs(Struct):
    """Just the jobs of a plan. Any plan's record decodes as this."""

    jobs: dict[str, JobSpec]


class Fingerprints(Struct, frozen=True):
    """Digests of a build's inputs and settings, kept to explain why the next build is needed."""

    sources: str
    geometry: str
    values: str
    format: str
    labels: str
    description: str
    version: int = 1  # of the records


class Schedule(Struct, frozen=True, kw_only=True):
    """Every job of a target."""

    fingerprints: Fingerprints
    # Whether skipped samples or tiles move later samples into other files, so that no job knows
    # what its files hold until all are decoded.
    positions_shift: bool
    demo_job: str | None
    decode_shards: list[DecodeShard]
    emit_shards: list[EmitShard]
    screen_job: str
    publish_job: str

    def size_of(self, shard: EmitShard) -> int:
        return sum(self.decode_shards[index].count for index in shard.sources)


class Build(Schedule, frozen=True, kw_only=True):
    """One run's plan for one target. Jobs read this, and never list the dataset themselves."""

    name: str
    target: Target
    dataset: dict[str, Any]
    tensors: dict[str, TensorDefinition]
    code_files: dict[str, str]  # the digests of the user's code when the run was planned
    place: str  # a digest of the paths that may decide which files that code opens
    format: Plugin
    model_inputs: dict[str, ModelInput]  # keyed by the tensor that feeds each input
    folder: Folder
    cache_dir: str
    limits: Limits
    skip: bool
    counts: dict[str, int]
    class_names: list[str]
    jobs: dict[str, JobSpec]
    has_outputs: bool  # of an earlier build
    to_unpublish: list[str]  # the descriptions to move aside before the first output changes
    latency: float = 0  # how many seconds another node's files may take to show

    def load_format(self) -> BaseFormat:
        return make_format(self.format, self.target, TensorSet(self.tensors), "")


def make_format(plugin: Plugin, target: Target, tensors: TensorSet, where: str) -> BaseFormat:
    """Raises ValueError where the keys and the tensors do not suit the format."""
    kind = format_class(plugin)
    keys = {k: v for k, v in target.format_keys.items() if k in kind.Keys.__struct_fields__}
    contents = Contents(tensors, target.split, target.order, target.label_offset)
    return kind(validate(keys, kind.Keys, where), contents)


Prepared = tuple[tuple[TensorSpec, ...], ...]  # one sample's cached images, for each input
CacheEntry = tuple[str, str, Location]  # the source's digest, the entry's name, and where it lies


class Observed(Struct, kw_only=True):
    """A job's record, with what the user's functions read for it beyond what planning foresaw."""

    reads: list[Read] | None = None  # None if the release that wrote it did not observe reads
    place: str = ""  # `Build.place`
    has_failures: bool = False  # whether a function failed, so the next run tries again


class PackFiles(Observed):
    """The cache's pack files that hold a shard's pixels, for each input."""

    store_keys: list[str]
    packs: list[list[str]]


class DecodeResults(PackFiles):
    """What decoding learnt of a shard's samples."""

    specs: list[Prepared]  # the distinct ones
    spec_of: list[int]
    source_sizes: list[Size | None]
    rejected: dict[int, str]  # the reason, by index in the shard
    warnings: dict[int, tuple[str, ...]]
    unplaced: list[int] = []  # samples whose pixels a function moved without reporting how


class ShardIndex(DecodeResults, kw_only=True):
    """The record of `decode_shard`. Readers that need less decode it as a base class."""

    entries: list[tuple[CacheEntry, ...]]  # for each sample and input


class Validation(Observed):
    """The record of `screen_samples`: each shard's sample count, and remarks for the user."""

    shard_counts: list[int]
    counts: dict[str, int]
    variants: list[Outputs]
    skipped: list[tuple[str, str, str]]  # split, source, reason
    remarks: list[str]


class Receipt(Struct):
    """The files that a job wrote. The receipt is valid while their stamps stay the same."""

    files: list[str]
    stamps: list[int]
    manifest_parts: list[str] = []  # in `State.details`, in order
    manifest_stamps: list[int] = []


class ShardResult(Receipt, kw_only=True):
    """The full record of `emit_shard`. Planning decodes it as a `Receipt`."""

    digests: list[str]
    signatures: list[int]  # see `outputs.ownership`
    statistics: bytes | None
    dropped: list[str]


# Maps an output's name and its receipt's stamp to another stamp at which its digest was verified.
Verified = dict[tuple[str, int], int]


class Completion(Observed):
    """The record of `publish_target`, which shows that the whole target is finished."""

    receipts: list[str]
    files: list[str]
    stamps: list[int]
    samples: int
    remarks: list[str]


class Counters(Struct):
    """What a job has done so far."""

    samples: int = 0
    decoded: int = 0
    written: int = 0
    removed: int = 0
