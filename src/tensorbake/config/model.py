"""The typed model of the config, which also yields its JSON schema."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from tensorbake.config.evaluations import Evaluation
from tensorbake.support.limits import Limits, Positive
from tensorbake.user_code import Call

Steps = list[dict[str, Any]]
Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Seed = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
Text = Annotated[str, Meta(min_length=1)]
Texts = Annotated[tuple[Text, ...], Meta(min_length=1)]
PLAIN_NAME = r"^\w[\w.-]{0,99}$"


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Subset(Section, frozen=True):
    """One of `count` (spread evenly over classes, by `seed`), `fraction` (of each class), `first`
    or `list`; or `exclude`."""

    count: Positive | None = None
    seed: Seed = 0
    first: Positive | None = None
    list: Text | None = None
    exclude: Text | Texts | None = None
    fraction: Annotated[float, Meta(gt=0, le=1)] | None = None

    def __post_init__(self) -> None:
        given = 4 - [self.count, self.fraction, self.first, self.list].count(None)
        if given > 1 or not (given or self.exclude):
            raise ValueError(
                "give exactly one of `count`, `fraction`, `first` and `list`, or `exclude`"
            )

    @property
    def excluded(self) -> tuple[str, ...]:
        return (self.exclude,) if isinstance(self.exclude, str) else tuple(self.exclude or ())


class FurtherTensor(Section, frozen=True):
    """A further tensor: a `recipe` on the image or on the partner `source`, or a `derive`d one."""

    recipe: str | Steps | None = None
    source: Text | None = None
    derive: Literal["valid_mask", "scale_factor", "image_size", "source_size", "label"] | None = (
        None
    )
    dtype: str | None = None
    axes: str | None = None
    invert: bool | None = None
    stride: Positive | None = None
    folder: Annotated[str, Meta(pattern=PLAIN_NAME)] | None = None
    naming: Text | Call | None = None
    input: Text | None = None  # the input of the target's `model` that it feeds, if not its name

    def __post_init__(self) -> None:
        if (self.recipe is None) == (self.derive is None):
            raise ValueError("give `recipe`, or `derive`")
        if self.derive and self.source:
            raise ValueError("`derive` goes by the main tensor, so it takes no `source`")
        if self.recipe is not None and self.derivation:
            raise ValueError(f"`{min(self.derivation)}` goes with `derive`, not with `recipe`")

    @property
    def derivation(self) -> dict[str, Any]:
        keys = ("derive", "dtype", "axes", "invert", "stride")
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


class Target(Section, frozen=True):
    """A dataset, a recipe and a format."""

    format: str
    dataset: str | None = None
    split: str | None = None
    recipe: str | Steps | None = None
    tensors: dict[str, FurtherTensor] = field(default_factory=dict)
    mmocr_config: Text | None = None
    engine: Literal["auto", "mmocr"] = "auto"
    subset: Subset | None = None
    order: Literal["class", "name", "list"] = "class"
    label_order: Literal["sorted", "devkit"] = "sorted"
    label_offset: Int32 = 0
    cache: bool = True
    model: Text | None = None
    upload: Text | None = None
    # The keys that belong to formats. Loading gathers them here from beside the others.
    format_keys: dict[str, Any] = field(default_factory=dict)
    # The functions among its `lists`, which serve with any format.
    list_functions: list[Call] = field(default_factory=list)
    # How `tensorbake compat` sends outputs elsewhere; see `builder.outputs.folder`. Not public.
    routes: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.dataset is None and self.mmocr_config is None:
            raise ValueError("give `dataset`, or `mmocr_config`")
        if self.engine == "mmocr" and self.mmocr_config is None:
            raise ValueError("`engine: mmocr` needs `mmocr_config`")
        for name in self.tensors:
            if name == "image":
                raise ValueError("`image` is the main tensor. Give the further one another name.")
            if not re.fullmatch(PLAIN_NAME, name, re.ASCII):
                raise ValueError(f"the tensor's name `{name}` may hold letters, digits and `_-.`")


class Config(Section, frozen=True):
    """tensorbake's configuration. A further top-level key that names a dataset sets its path."""

    output_dir: Text
    cache_dir: Text
    on_error: Literal["fail", "skip"]
    datasets: dict[str, dict[str, Any]]
    recipes: dict[str, Steps]
    targets: dict[str, Target]
    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    limits: Limits = Limits()
    shard_size: Positive | None = None
    check_disk: bool = True
    parity_samples: Positive = 32

    @property
    def has_uploads(self) -> bool:
        return any(target.upload for target in self.targets.values())
