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
    """Give one of `count`, `fraction`, `first` and `list`. `exclude` may join it, or stand
    alone."""

    count: Positive | None = None
    """This many samples, spread evenly over the classes. A larger count includes the samples of a
    smaller one."""
    seed: Seed = 0
    """Decides which samples `count` and `fraction` take."""
    first: Positive | None = None
    """The first samples, up to this many."""
    list: Text | None = None
    """A file that names one sample on each line, by path, file name or stem. A label after the name
    is ignored, so MLPerf's `val_map.txt` works."""
    exclude: Text | Texts | None = None
    """Leaves out the samples of these targets, before the other keys apply. This keeps calibration
    images out of a validation set."""
    fraction: Annotated[float, Meta(gt=0, le=1)] | None = None
    """This share of each class, rounded, and at least one sample. A larger share includes the
    samples of a smaller one."""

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
    """A tensor beside the main one. Give either `recipe` or `derive`."""

    recipe: str | Steps | None = None
    """The name of a recipe or a preset, or a list of steps."""
    source: Text | None = None
    """The partner that the recipe reads, in place of the image."""
    derive: Literal["valid_mask", "scale_factor", "image_size", "source_size", "label"] | None = (
        None
    )
    """Computes the tensor from the main tensor's geometry, or from the label."""
    dtype: str | None = None
    """The type of a derived tensor."""
    axes: str | None = None
    """The order of a derived size or scale, such as `xy`, `yx` or `xyxy`."""
    invert: bool | None = None
    """Makes `valid_mask` 1 on the padding and 0 on the picture."""
    stride: Positive | None = None
    """Keeps only every Nth row and column of `valid_mask`."""
    folder: Annotated[str, Meta(pattern=PLAIN_NAME)] | None = None
    """The tensor's folder. By default it has the tensor's name."""
    naming: Text | Call | None = None
    """The tensor's file names, if not the main tensor's. A template's fields then describe this
    tensor's own source."""
    input: Text | None = None
    """The input of the target's `model` that it feeds. By default, the one of its own name."""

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
    """`bin`, `npy`, `webdataset`, `tfrecord`, `images`, `ofrecord` or `convnet`. Each format adds
    keys of its own to the target."""
    dataset: str | None = None
    """The name of a dataset."""
    split: str | None = None
    """The split to build. It may be left out if the dataset has at most one, or if the format
    writes them all."""
    recipe: str | Steps | None = None
    """The name of a recipe or a preset, or a list of steps. A dataset of `arrays` takes none."""
    tensors: dict[str, FurtherTensor] = field(default_factory=dict)
    """Further tensors of each sample, such as a mask, by name."""
    mmocr_config: Text | None = None
    """An MMOCR config, in place of `dataset`, `split` and `recipe`."""
    engine: Literal["auto", "mmocr"] = "auto"
    """`mmocr` runs that config through MMOCR itself, even if built-in steps equal it."""
    subset: Subset | None = None
    """Keeps only some of the samples."""
    order: Literal["class", "name", "list"] = "class"
    """`class` sorts by class and then by name, and `name` by file name. `list` keeps the order of
    the subset's file, or else the dataset's own. Names compare by code point."""
    label_order: Literal["sorted", "devkit"] = "sorted"
    """`devkit` numbers ImageNet's classes as its devkit does."""
    label_offset: Int32 = 0
    """A number that is added to every label."""
    cache: bool = True
    """`false` keeps none of the target's decoded pixels."""
    model: Text | None = None
    """An ONNX file whose inputs the tensors must fit."""
    upload: Text | None = None
    """A URL at which the finished folder is mirrored."""
    # The format-specific keys. Users write them beside the other keys, and loading moves them here.
    format_keys: dict[str, Any] = field(default_factory=dict)
    # The functions among the target's `lists`, which work with any format.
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
    """Holds a folder for each target and evaluation."""
    cache_dir: Text
    """Holds decoded pixels, listings and models' outputs. Projects and people may share it."""
    on_error: Literal["fail", "skip"]
    """`skip` builds without the unreadable images, and lists them in `skipped.jsonl`."""
    datasets: dict[str, dict[str, Any]]
    """Each dataset by name. Its `kind` decides its other keys."""
    recipes: dict[str, Steps]
    """Each recipe by name, as a list of steps."""
    targets: dict[str, Target]
    """Each target by name. `null` removes a default target."""
    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    """Each evaluation by name: a model to run on a target, and how to score it."""
    limits: Limits = Limits()
    """Bounds on the size of the input."""
    shard_size: Positive | None = None
    """The number of samples in one job. It changes no output. By default it follows from the
    samples' cost: about 5,000 photographs, up to 32,768 small images, or 8,192 with your own code,
    and more where that would make over 256 shards."""
    check_disk: bool = True
    """Stop before a run whose outputs are estimated not to fit on the disk."""
    parity_samples: Positive = 32
    """How many samples of each target the `parity` target compares."""

    @property
    def has_uploads(self) -> bool:
        return any(target.upload for target in self.targets.values())
