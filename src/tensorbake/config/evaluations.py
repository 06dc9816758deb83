"""The typed model of the config's `evaluations`: a target, a runner, and how to score it."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from msgspec import Meta, Struct, field

from tensorbake.errors import suggest
from tensorbake.support.limits import Positive
from tensorbake.user_code import Call, Text

T = TypeVar("T")
Share = Annotated[float, Meta(ge=0, le=1)]
Whole = Annotated[int, Meta(ge=0, lt=2**31)]
Scale = Annotated[float, Meta(ge=1e-30, le=1e30)]
ZeroPoint = Annotated[int, Meta(ge=-(2**31), lt=2**32)]
Shape = Annotated[list[Annotated[int, Meta(ge=-1, lt=2**31)]], Meta(min_length=1, max_length=16)]
RawType = Literal[
    "float32", "float16", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64"
]
Resources = dict[Annotated[str, Meta(pattern=r"^[A-Za-z]\w*$")], int | str]
TaskName = Literal["classification", "detection", "segmentation", "restoration", "text", "tensors"]
Decoder = Literal["rows", "boxes-labels", "detr", "yolov5", "yolov8", "ctc", "attention"]


class TaskSpec(NamedTuple):
    fields: tuple[str, ...]  # `compare` uses the first field.
    keys: tuple[str, ...] = ()
    decoders: tuple[str, ...] = ()  # The first is the default.


TASKS = {
    "classification": TaskSpec(("top1", "top5"), ("classes", "threshold")),
    "detection": TaskSpec(
        ("map", "map50", "map75", "mask_map"),
        ("decoder", "class_ids", "min_score", "nms_iou", "max_boxes", "threshold"),
        ("rows", "boxes-labels", "detr", "yolov5", "yolov8"),
    ),
    "segmentation": TaskSpec(("miou", "pixel_accuracy"), ("truth", "ignore", "threshold")),
    "restoration": TaskSpec(("psnr", "ssim"), ("truth", "white", "channel", "border")),
    "text": TaskSpec(
        ("word_accuracy", "cer"),
        ("decoder", "alphabet", "alphabet_start", "end", "ignore_case", "ignore_symbols"),
        ("ctc", "attention"),
    ),
    "tensors": TaskSpec((), ("classes",)),
}
ERROR_RATES = ("cer", "max_difference")  # For these, `require` gives the greatest value.
# The values of these keys are text, even where YAML would see a number.
TEXT_KEYS = {
    *("target", "onnx", "command", "python", "outputs", "depends", "env", "function"),
    *("output", "postprocess", "truth", "alphabet"),
}


class Postprocess(Call, frozen=True, kw_only=True):
    """A function that decodes one sample's output."""

    env: Text | None = None
    """A conda environment file for the scoring job, under `--sdm conda`."""
    with_sample: bool = False
    """Also passes the sample's line of the manifest, as the keyword `sample`."""


class Scoring(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """How outputs are read and scored. A mapping gives a value for each output, by its name."""

    task: TaskName = "classification"
    """What the model does, which decides how it is scored."""
    output: Text | Annotated[list[Text], Meta(min_length=1)] | None = None
    """Which of several outputs to use: a name or a number, or a list in the decoder's order."""
    dtype: RawType | dict[str, RawType] | None = None
    """The type of the values in raw output files. The default is `float32`."""
    shape: Shape | dict[str, Shape] | None = None
    """The shape of one sample in a raw file, where the task cannot tell. One axis may be -1."""
    scale: Scale | dict[str, Scale] | None = None
    """For quantised outputs, whose real value is `(value - zero_point) * scale`."""
    zero_point: ZeroPoint | dict[str, ZeroPoint] | None = None
    """For quantised outputs, together with `scale`."""
    postprocess: Text | Postprocess | None = None
    """Your own function, as `FILE.py:NAME`, in place of a decoder."""
    decoder: Decoder | None = None
    """Detection and text: the form of the outputs. The defaults are `rows` and `ctc`."""
    classes: Positive | None = None
    """Classification: the model's number of classes, if it has more than the dataset."""
    threshold: float | None = None
    """The value above which a single score means class 1, or a pixel belongs to a mask. Use 0.5 for
    a sigmoid and 0 for a logit. Classification and detection default to 0.5."""
    class_ids: Literal["sorted", "category"] | list[int | str | None] | None = None
    """Detection: with `sorted`, the default, the model's classes count from 0 over the sorted
    category ids. With `category`, the model gives those ids. A list has the name or id of each of
    the model's classes, or null for one to leave out."""
    min_score: float | None = None
    """Detection: drops the boxes that score lower. The default for YOLO is 0.001."""
    nms_iou: Share | None = None
    """Detection: the overlap at which a box suppresses another of its class. The default is 0.6 for
    `yolov5`, 0.7 for `yolov8`, 0.5 between tiles, and otherwise no suppression."""
    max_boxes: Positive | None = None
    """Detection: the most boxes for one image. The default for YOLO is 300. As in COCO, at most 100
    of one class count."""
    truth: Text | None = None
    """Segmentation and restoration: the further tensor that holds the true mask or image."""
    ignore: int | None = None
    """Segmentation: the label of pixels that do not count. The default is 255. Labels below 0 never
    count."""
    white: Scale | None = None
    """Restoration: the output's value for a pixel of 255. The default is 1. For a range such as -1
    to 1, use `postprocess`."""
    channel: Literal["rgb", "y"] | None = None
    """Restoration: `y` compares BT.601 luma, as papers on super-resolution do. The default is
    `rgb`."""
    border: Whole | None = None
    """Restoration: how many pixels at each edge do not count. The default is 0."""
    alphabet: Text | None = None
    """Text: the characters, or a file with one on each line. A line may hold one space."""
    alphabet_start: Whole | None = None
    """Text: the class of the first character. The default is 1 for `ctc` and 0 for `attention`.
    With `ctc`, 0 puts the blank last."""
    end: Whole | None = None
    """Text, with `attention`: the one class that ends a text. Other special classes are then
    ignored."""
    ignore_case: bool | None = None
    """Text: compares in lower case."""
    ignore_symbols: bool | None = None
    """Text: compares only letters and digits."""

    def __post_init__(self) -> None:
        spec = TASKS[self.task]
        for task, other in TASKS.items():
            for key in other.keys:
                if key not in spec.keys and getattr(self, key) is not None:
                    raise ValueError(f"`{key}` goes with `task: {task}`, not `{self.task}`")
        if self.decoder and self.decoder not in spec.decoders:
            raise ValueError(f"`task: {self.task}` has the decoders {', '.join(spec.decoders)}")
        if self.function and self.decoder not in (None, *spec.decoders[:1]):
            raise ValueError("`postprocess` takes the place of `decoder`, so give only one")
        if self.task == "text" and not (self.alphabet or self.postprocess):
            raise ValueError("`task: text` needs the key `alphabet`")
        if self.zero_point is not None and self.scale is None:
            raise ValueError("`zero_point` needs `scale`")

    @property
    def function(self) -> Postprocess | None:
        given = self.postprocess
        return Postprocess(function=given) if isinstance(given, str) else given

    @property
    def outputs(self) -> list[str]:
        return [self.output] if isinstance(self.output, str) else self.output or []


class RunnerKeys(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Give one of `onnx`, `command`, `python` and `outputs`."""

    onnx: Text | None = None
    """A model to run in ONNX Runtime. It needs the extra `onnx`."""
    command: Text | None = None
    """A bash command, which runs in the working directory with `pipefail`."""
    python: Text | None = None
    """Your own function, as `FILE.py:NAME`."""
    outputs: Text | None = None
    """Outputs that were made elsewhere, as a folder or as one file of all samples."""
    providers: Text | list[Text] | dict[Text, dict[str, Any] | None] | None = None
    """For `onnx`: the execution providers, or a mapping from each to its options. The default is
    the CPU. A provider that cannot be used is an error."""
    files_per_call: Positive | None = None
    """For `command`: how many input files one call gets. The default is 1,000, or fewer if they
    would exceed 2 GB."""
    args: dict[str, Any] = field(default_factory=dict)
    """For `python`: the function's keyword arguments."""
    depends: Text | list[Text] = field(default_factory=list)
    """Files and folders whose content decides the outputs."""
    env: Text | None = None
    """A conda environment file, for `--sdm conda`. tensorbake adds the libraries that its own jobs
    need."""
    threads: Positive | None = None
    """The number of cores for one job."""
    resources: Resources = field(default_factory=dict)
    """Snakemake's resources for the jobs, such as `{gpu: 1, mem_mb: 16000}`."""

    def __post_init__(self) -> None:
        if [self.onnx, self.command, self.python, self.outputs].count(None) != 3:
            raise ValueError("give exactly one of `onnx`, `command`, `python` and `outputs`")
        for key, kind in ("providers", "onnx"), ("files_per_call", "command"), ("args", "python"):
            if getattr(self, key) and not getattr(self, kind):
                raise ValueError(f"`{key}` goes with `{kind}`")
        if self.outputs and (self.depends or self.env or self.threads or self.resources):
            raise ValueError("`outputs` runs nothing, so it takes no other key")
        if self.command and "{outputs}" not in self.command:
            raise ValueError("`command` must name `{outputs}`, the folder that it is to fill")
        if self.python:
            Call(function=self.python)

    @property
    def call(self) -> Call | None:
        if not self.python:
            return None
        return Call(function=self.python, args=self.args, depends=self.depends)

    @property
    def dependencies(self) -> tuple[str, ...]:
        return (self.depends,) if isinstance(self.depends, str) else tuple(self.depends)


class Evaluation(Scoring, frozen=True, kw_only=True):
    """A target, the runner of a model, and the keys that score its outputs."""

    target: Text
    """The name of a target whose format is `bin` or `npy`."""
    runner: RunnerKeys
    """How the model is run."""
    require: dict[str, float] | None = None
    """The lowest acceptable value of each field of the score, or for `cer` the highest."""
    resources: Resources = field(default_factory=dict)
    """The same as the runner's `resources`, which win where both name one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_requirements(self.require or {}, TASKS[self.task].fields)

    @property
    def scoring(self) -> Scoring:
        return Scoring(**{key: getattr(self, key) for key in Scoring.__struct_fields__})

    @property
    def all_resources(self) -> Resources:
        return self.resources | self.runner.resources


def check_requirements(require: dict[str, float], fields: tuple[str, ...]) -> None:
    """Raise ValueError for an unknown field, or a bound that would always pass or always fail."""
    for name, bound in require.items():
        if name not in fields:
            raise ValueError(f"`require` names the unknown field `{name}`. {suggest(name, fields)}")
        is_share = name not in ("psnr", "difference", *ERROR_RATES)
        if not math.isfinite(bound) or (is_share and abs(bound) > 1):
            raise ValueError(f"`require`: `{name}` is a fraction, such as 0.75, and not {bound:g}")


def given_tensors(keys: Scoring, further: Mapping[str, str | None]) -> list[str]:
    """The names of the tensors that a model may get, which excludes the ground truth.

    `further` maps the name of each further tensor to its `derive`.
    """
    return ["image", *(n for n, kind in further.items() if n != keys.truth and kind != "label")]


def for_output(value: T | Mapping[str, T] | None, name: str) -> T | None:
    return value.get(name) if isinstance(value, Mapping) else value
