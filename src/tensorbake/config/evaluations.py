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
    fields: tuple[str, ...]  # The first is the one that `compare` goes by.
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
# Their values are text, even where YAML would see a number.
TEXT_KEYS = {
    *("target", "onnx", "command", "python", "outputs", "depends", "env", "function"),
    *("output", "postprocess", "truth", "alphabet"),
}


class Postprocess(Call, frozen=True, kw_only=True):
    """With `with_sample`, the function also gets the sample's line of the manifest."""

    env: Text | None = None
    with_sample: bool = False


class Scoring(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """How outputs are read and scored. A mapping gives a value for each output, by its name."""

    task: TaskName = "classification"
    output: Text | Annotated[list[Text], Meta(min_length=1)] | None = None
    dtype: RawType | dict[str, RawType] | None = None
    shape: Shape | dict[str, Shape] | None = None
    scale: Scale | dict[str, Scale] | None = None
    zero_point: ZeroPoint | dict[str, ZeroPoint] | None = None
    postprocess: Text | Postprocess | None = None
    decoder: Decoder | None = None
    classes: Positive | None = None
    threshold: float | None = None
    class_ids: Literal["sorted", "category"] | list[int | str | None] | None = None
    min_score: float | None = None
    nms_iou: Share | None = None
    max_boxes: Positive | None = None
    truth: Text | None = None
    ignore: int | None = None
    white: Scale | None = None
    channel: Literal["rgb", "y"] | None = None
    border: Whole | None = None
    alphabet: Text | None = None
    alphabet_start: Whole | None = None
    end: Whole | None = None
    ignore_case: bool | None = None
    ignore_symbols: bool | None = None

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
    """One of `onnx`, `command`, `python` and `outputs`."""

    onnx: Text | None = None
    command: Text | None = None
    python: Text | None = None
    outputs: Text | None = None
    providers: Text | list[Text] | dict[Text, dict[str, Any] | None] | None = None
    files_per_call: Positive | None = None
    args: dict[str, Any] = field(default_factory=dict)
    depends: Text | list[Text] = field(default_factory=list)
    env: Text | None = None
    threads: Positive | None = None
    resources: Resources = field(default_factory=dict)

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
    runner: RunnerKeys
    require: dict[str, float] | None = None
    resources: Resources = field(default_factory=dict)  # the same as the runner's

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
    """Raises ValueError for a requirement that nothing could meet or miss."""
    for name, bound in require.items():
        if name not in fields:
            raise ValueError(f"`require` names the unknown field `{name}`. {suggest(name, fields)}")
        is_share = name not in ("psnr", "difference", *ERROR_RATES)
        if not math.isfinite(bound) or (is_share and abs(bound) > 1):
            raise ValueError(f"`require`: `{name}` is a fraction, such as 0.75, and not {bound:g}")


def given_tensors(keys: Scoring, further: Mapping[str, str | None]) -> list[str]:
    """Those that a model may get: all but the truth. `further` has each one's `derive`."""
    return ["image", *(n for n, kind in further.items() if n != keys.truth and kind != "label")]


def for_output(value: T | Mapping[str, T] | None, name: str) -> T | None:
    return value.get(name) if isinstance(value, Mapping) else value
