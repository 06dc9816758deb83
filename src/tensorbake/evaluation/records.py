"""What the planner tells an evaluation's jobs, and what they leave in its bookkeeping folder."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from tensorbake.builder.model import ModelInput
from tensorbake.builder.records import JobSpec
from tensorbake.builder.state import State
from tensorbake.config.evaluations import Evaluation
from tensorbake.support.limits import Limits
from tensorbake.user_code.reads import Read

INFERRED, SCORED, CHECKED = STAGES = "inferred", "scored", "checked"
SCORE, SAMPLES, REPORT = "score.json", "samples.jsonl", "report.html"
BESIDE = "beside-"  # starts the name of a page that compares two evaluations
FORMAT_VERSION = 1  # of the three files above, recorded in `score.json`


class Inference(Struct, frozen=True):
    """Where a runner's outputs are kept, and what decides them."""

    cache_dir: str
    key: str  # the runner's identity
    tensors: list[str]  # the tensors that the runner gets
    place: str  # a digest of the project's location, which can decide what the code opens


class EvaluationBuild(Struct, frozen=True, kw_only=True):
    name: str
    evaluation: Evaluation
    folder: str
    target_folder: str
    dataset: dict[str, Any] | None
    class_names: list[str]
    limits: Limits
    inference: Inference
    model_inputs: dict[str, ModelInput]
    code_files: dict[str, str]
    basis: str  # a fingerprint of the settings and code that decide the score
    shards: dict[str, tuple[int, int]]  # each `run_model` job's number, and the number of parts
    rejected: list[str]  # the keys of outputs to make again
    score_job: str
    jobs: dict[str, JobSpec]  # Their inputs are paths relative to `.tensorbake/`.
    latency: float = 0


class Scored(Struct):
    """The record of `score_outputs`. It is valid while its inputs and reads stay the same."""

    inputs: list[str]  # the target's `publish_target` job, and then those of `run_model`
    reads: list[Read]
    fields: dict[str, Any]


class Rejected(Struct):
    """Outputs that could not be scored. The next run with the same `basis` makes them again."""

    basis: str
    keys: list[str]


def part_of(files: int, number: int, parts: int) -> range:
    """The input files of one `run_model` job."""
    return range(files * number // parts, files * (number + 1) // parts)


class EvaluationState(State):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.scores = root / "scores"  # each sample's tally, for `compare`
        self.rejected = root / "rejected"
        self.pairs = root / "pairs"  # the input that each external output was scored for
