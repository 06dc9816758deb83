"""The typed model of the config, which also yields its JSON schema."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from tensorbake.support.limits import Limits, Positive

Steps = list[dict[str, Any]]
Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Seed = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
Text = Annotated[str, Meta(min_length=1)]
Triple = Annotated[list[float], Meta(min_length=3, max_length=3)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Subset(Section, frozen=True):
    """One of `count` (spread evenly over classes, by `seed`), `first` or `list`."""

    count: Positive | None = None
    seed: Seed = 0
    first: Positive | None = None
    list: Text | None = None

    def __post_init__(self) -> None:
        if [self.count, self.first, self.list].count(None) != 2:
            raise ValueError("give exactly one of `count`, `first` and `list`")


class Size(Section, frozen=True):
    height: Positive
    width: Positive


class Aipp(Section, frozen=True):
    """What Ascend's AIPP does on the chip: a centre crop, and statistics on the 0-1 scale."""

    mean: Triple
    std: Triple
    crop: Size | None = None

    def __post_init__(self) -> None:
        if not all(0 < value <= 1 for value in self.std) or not all(0 <= v <= 1 for v in self.mean):
            raise ValueError("`mean` and `std` are on the 0-1 scale, and `std` is above 0")


class Target(Section, frozen=True):
    """A dataset, a recipe and a format."""

    format: str
    dataset: str | None = None
    split: str | None = None
    recipe: str | Steps | None = None
    mmocr_config: Text | None = None
    engine: Literal["auto", "mmocr"] = "auto"
    subset: Subset | None = None
    order: Literal["class", "name", "list"] = "class"
    label_order: Literal["sorted", "devkit"] = "sorted"
    label_offset: Int32 = 0
    naming: Literal["batch", "stem", "name", "prefix"] = "batch"
    batch_size: Positive | Literal["all"] | None = None
    tail: Literal["pad", "repeat", "short", "drop"] = "pad"
    meta: bool = False
    lists: list[Literal["val_label", "info", "paths"]] = field(default_factory=list)
    aipp: Aipp | None = None
    sub_batch_size: Positive | None = None
    parts: Positive = 1
    seed: Seed | None = None
    # How `tensorbake compat` sends outputs elsewhere; see `outputs.folder`. Not public.
    routes: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.dataset is None and self.mmocr_config is None:
            raise ValueError("give `dataset`, or `mmocr_config`")
        if self.engine == "mmocr" and self.mmocr_config is None:
            raise ValueError("`engine: mmocr` needs `mmocr_config`")
        if self.order == "list" and not (self.subset and self.subset.list):
            raise ValueError("`order: list` needs `subset: {list: FILE}`")


class Config(Section, frozen=True):
    """tensorbake's configuration. A further top-level key that names a dataset sets its path."""

    output_dir: Text
    cache_dir: Text
    on_error: Literal["fail", "skip"]
    datasets: dict[str, dict[str, Any]]
    recipes: dict[str, Steps]
    targets: dict[str, Target]
    limits: Limits = Limits()
    shard_size: Positive | None = None
    check_disk: bool = True
    parity_samples: Positive = 32
