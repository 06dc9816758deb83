"""What the planner tells the jobs, and what each stage leaves for the next."""

from typing import Any

from msgspec import Struct, field

from tensorbake.builder.outputs.folder import Folder
from tensorbake.config.model import Target
from tensorbake.formats import BaseFormat
from tensorbake.support.limits import Limits


class Shard(Struct):
    """Consecutive samples of one split: the work of one `decode_shard` job."""

    job: str
    split: str
    start: int
    count: int


class Bundle(Struct):
    """Consecutive pieces of one split: the work of one `emit_shard` job."""

    job: str
    split: str
    first_piece: int
    stop_piece: int
    shards: list[int]  # places in `Build.shards`


class Card(Struct):
    """All that a rule needs to know of one job."""

    inputs: list[str]
    environment: str = "core"
    threads: int = 1
    mem_mb: int = 0
    minutes: int = 0
    group: str | None = None
    priority: int = 0


class Basis(Struct):
    """Fingerprints of what a build rests on, kept to say why the next one is needed."""

    sources: str
    geometry: str
    values: str
    format: str
    labels: str
    description: str


class Build(Struct, kw_only=True):
    """One run's plan for one target. Jobs read this, and never list the dataset themselves."""

    name: str
    target: Target
    dataset: dict[str, Any]
    pipeline: dict[str, Any]
    folder: Folder
    cache_dir: str
    limits: Limits
    skip: bool
    demo_job: str | None
    counts: dict[str, int]
    class_names: list[str]
    basis: Basis
    shards: list[Shard] = field(default_factory=list)
    bundles: list[Bundle] = field(default_factory=list)
    screen_job: str = ""
    seal_job: str = ""
    cards: dict[str, Card] = field(default_factory=dict)
    to_withdraw: list[str] = field(default_factory=list)  # before the first output changes

    def closes_up(self, output: BaseFormat) -> bool:
        """Whether a skipped sample moves later ones into other files, so writing must wait."""
        return self.skip and output.positional


class PixelIndex(Struct):
    """From `decode_shard`: where each sample's pixels lie in the store."""

    store_key: str
    digests: list[str]
    rejected: dict[int, str]  # the reason, by place in the shard
    warnings: dict[int, tuple[str, ...]]


class Screening(Struct):
    """From `screen_samples`: what is left of each shard, and what the user should hear."""

    survivors: list[int]
    counts: dict[str, int]
    skipped: list[tuple[str, str, str]]  # split, source, reason
    remarks: list[str]


class Receipt(Struct):
    """From `emit_shard`: it stands for its files while their stamps stay the same."""

    files: list[str]
    stamps: list[int]
    details_stamp: int


class Row(Struct, array_like=True, gc=False):
    source: str
    source_digest: str
    file: str
    row: int
    shape: tuple[int, ...]
    facts: dict[str, Any]


class Totals(Struct):
    """`Details` without its rows, which are slow to read."""

    digests: dict[str, str]
    tally: bytes | None


class Details(Totals):
    rows: list[Row]


class Seal(Struct):
    """From `publish_target`: it stands for the whole folder."""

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
