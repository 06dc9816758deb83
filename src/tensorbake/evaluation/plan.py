"""Decide an evaluation's jobs from its target's plan. It only reads the disk."""

import importlib.util
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tensorbake.builder.environments import environment_source
from tensorbake.builder.model.onnx_file import read_model
from tensorbake.builder.plan.attempts import Attempts
from tensorbake.builder.plan.model_check import check_model
from tensorbake.builder.plan.overlaps import refuse_outputs_in_depends
from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.records import JobSpec
from tensorbake.builder.state import STATE_FOLDER
from tensorbake.cache import index_folder
from tensorbake.config.evaluations import Evaluation, given_tensors
from tensorbake.config.model import Config
from tensorbake.datasets import BaseDataset
from tensorbake.errors import UserError, suggest
from tensorbake.evaluation.fields import misses, summary_lines
from tensorbake.evaluation.records import (
    CHECKED,
    FORMAT_VERSION,
    INFERRED,
    SCORED,
    STAGES,
    EvaluationBuild,
    EvaluationState,
    Inference,
    Rejected,
    Scored,
    part_of,
)
from tensorbake.evaluation.runners import PLACEHOLDER, code_of, identity_of, named_files
from tensorbake.recipes.tensors import MAIN
from tensorbake.storage import is_url
from tensorbake.support.digests import fingerprint
from tensorbake.support.extras import missing_extra
from tensorbake.support.files import read_record
from tensorbake.support.wording import counted, printable
from tensorbake.user_code import check_sendable
from tensorbake.user_code.function import UserFunction
from tensorbake.version import __version__

if TYPE_CHECKING:
    from tensorbake.evaluation.store import StoredOutputs

ENVIRONMENT = "evaluation"
VERSION = 1  # Increase this when a change makes the same outputs score differently.
# Defaults for a cluster. A model's needs are unknown, so the runner's `resources` override them.
SAMPLES_PER_JOB, MAX_JOBS, CORES, MEMORY_MB, START_MINUTES = 5000, 256, 4, 4000, 30
SECONDS_PER_SAMPLE = 0.5
# Planning reads at most this much of the cached outputs. Beyond it, the jobs check them.
MAX_VERIFIED_BYTES = 1 << 30


@dataclass(frozen=True)
class EvaluationPlan:
    target: Plan
    state: EvaluationState
    build: EvaluationBuild
    scored: Scored | None  # if it is up to date
    reason: str  # why it is stale
    to_infer: int | None  # the input files without an output, if that can be known yet
    gate_job: str | None

    @property
    def goals(self) -> list[str]:
        return [self.build.score_job, *filter(None, [self.gate_job])]

    @property
    def notes(self) -> list[str]:
        runner, found = self.build.evaluation.runner, []
        if runner.command and not (runner.depends or named_files(runner.command)):
            found.append(
                "warning: its command names no file, so a changed model would go unnoticed. Name "
                "the model's files in `depends`."
            )
        if runner.env and not (self.target.execution.use_conda or self.scored):
            found.append(f"without `--sdm conda`, {runner.env} is not used")
        return found

    def has_outputs(self) -> bool:
        """Whether the outputs are still cached. The score stays valid even if `gc` removed them."""
        if self.build.evaluation.runner.outputs:
            return True
        store = _open_store(self.target, self.build.inference)
        return all(store.find(store.key_of(number)) for number in range(len(store.files)))

    def explain(self) -> list[str]:
        if self.scored:
            return summary_lines(self.scored.fields, "up to date: ")
        work = "run the model on those inputs whose bytes are new to it, and score"
        if self.build.evaluation.runner.outputs:
            work = f"score the outputs in {self.build.evaluation.runner.outputs}"
        elif self.to_infer is not None:
            work = f"run the model on {counted(self.to_infer, 'input file')}, and score"
        return [f"stale: {self.reason}", work]


def plan_evaluation(config: Config, name: str, target: Plan) -> EvaluationPlan:
    try:
        return _Planner(config, name, target).plan()
    except (UserError, ValueError) as error:
        raise UserError(f"{name}: {error}") from None


class _Planner:
    def __init__(self, config: Config, name: str, target: Plan) -> None:
        self._config, self._name, self._target = config, name, target
        self._evaluation = evaluation = config.evaluations[name]
        self._state = EvaluationState(Path(config.output_dir, STATE_FOLDER, name))
        self._attempts = Attempts(self._state, STAGES)
        runner, has_conda, weights = evaluation.runner, target.execution.use_conda, list[str]()
        check_sendable(evaluation)
        _check_truth(evaluation, target.resolved)
        self._model_inputs = {}
        if runner.onnx:
            if not has_conda and importlib.util.find_spec("onnxruntime") is None:
                raise UserError(missing_extra("onnxruntime"))
            index = index_folder(config.cache_dir)
            weights = read_model(Path(runner.onnx).expanduser(), index).weights
            fitted = msgspec.structs.replace(target.resolved.target, model=runner.onnx)
            self._model_inputs = check_model(config, target.resolved._replace(target=fitted))
        call = evaluation.function
        function = call and UserFunction(call, ())
        refuse_outputs_in_depends(config, runner.python or "the runner", runner.dependencies)
        if call:
            refuse_outputs_in_depends(config, call.function, call.dependencies)
        code = code_of(runner, weights)
        self._code_files = code.files | (function.code.files if function else {})
        self._environments = [_environment(own) for own in (runner.env, call.env if call else None)]
        conda = [environment_source(own, ENVIRONMENT) for own in self._environments if has_conda]
        inputs = {tensor: one.name for tensor, one in self._model_inputs.items()}
        key = fingerprint(identity_of(runner, code, has_conda), inputs, conda[:1], "outputs", 1)
        place = fingerprint(os.getcwdb(), runner.python)
        self._inference = Inference(config.cache_dir, key, self._tensors(), place)
        self._basis = fingerprint(
            (VERSION, FORMAT_VERSION, __version__, conda),
            (evaluation.scoring, function and function.identity, target.build.dataset),
            (self._inference, runner.outputs, os.fsencode(target.build.folder.root)),
        )

    def plan(self) -> EvaluationPlan:
        name, evaluation, target = self._name, self._evaluation, self._target
        published = f"{evaluation.target}/{target.build.publish_job}"
        scored, reason = self._last_score(published)
        rejected = read_record(self._state.rejected, Rejected)
        keys = rejected.keys if rejected and rejected.basis == self._basis else []
        samples = sum(target.build.counts.values())
        files = target.resolved.format.file_count(samples)
        parts = self._parts(samples, files)
        missing = None if scored or target.stale or not parts else self._missing(keys)
        if scored:  # Keep the same inputs as last time, or Snakemake may run the job again.
            shards = {job.partition("/")[2]: (0, 1) for job in scored.inputs[1:]}
        else:
            wanted = range(parts) if missing is None else self._parts_with(missing, parts)
            names = (fingerprint(self._basis, number, parts) for number in wanted)
            jobs = (self._attempts.name(INFERRED, own, False).name for own in names)
            shards = {job: (number, parts) for job, number in zip(jobs, wanted, strict=True)}
        threads = evaluation.runner.threads or target.execution.cores or CORES
        spec = self._spec([published], 0, samples // (parts or 1), threads)
        specs = {
            job: msgspec.structs.replace(spec, covers=_range_of(part_of(files, *part), files))
            for job, part in shards.items()
        }
        score_job = self._attempts.name(SCORED, self._basis, scored is not None).name
        specs[score_job] = self._spec([published, *(f"{name}/{j}" for j in shards)], 1, samples, 1)
        gate_job = None
        if evaluation.require and (not scored or misses(evaluation.require, scored.fields)):
            gate_job = self._attempts.name(CHECKED, self._basis, False).name
            specs[gate_job] = JobSpec(inputs=[f"{name}/{score_job}"], mem_mb=250, minutes=5)
        dataset = self._config.datasets.get(str(target.resolved.target.dataset))
        build = EvaluationBuild(
            name=name,
            evaluation=evaluation,
            folder=os.path.join(self._config.output_dir, name),
            target_folder=target.build.folder.root,
            dataset=dataset,
            class_names=target.build.class_names,
            limits=self._config.limits,
            inference=self._inference,
            model_inputs=self._model_inputs,
            code_files=self._code_files,
            basis=self._basis,
            shards=shards,
            rejected=keys,
            score_job=score_job,
            jobs=specs,
            latency=target.build.latency,
        )
        count = None if missing is None else sum(missing)
        return EvaluationPlan(target, self._state, build, scored, reason, count, gate_job)

    def _last_score(self, published: str) -> tuple[Scored | None, str]:
        job = self._attempts.existing(SCORED, self._basis)
        scored = read_record(self._state.file(job), Scored) if job else None
        if scored is None:
            is_new = not self._state.scores.exists()
            return None, "not scored yet" if is_new else "its runner, keys or code changed"
        if self._target.stale or scored.inputs[0] != published:
            return None, f"its target {self._evaluation.target} has changed"
        if other := next((read for read in scored.reads if not read.renewed()), None):
            path = os.fsdecode(other.path)
            return None, f"{printable(path if is_url(path) else os.path.relpath(path))} has changed"
        if not all((self._state.root.parent / job).exists() for job in scored.inputs):
            return None, "its bookkeeping is missing"
        return scored, ""

    def _tensors(self) -> list[str]:
        """The tensors that the runner gets, which should not include the truth."""
        evaluation, further = self._evaluation, self._target.resolved.target.tensors
        if evaluation.runner.onnx:
            return sorted(self._model_inputs)
        if command := evaluation.runner.command:
            named = {found[3] for found in PLACEHOLDER.finditer(command)} - {None, MAIN}
            if unknown := sorted(named.difference(further)):
                hint = suggest(unknown[0], further)
                raise UserError(f"`command` names the unknown tensor `{unknown[0]}`. {hint}")
            return [MAIN, *sorted(named)]
        return given_tensors(evaluation, {name: keys.derive for name, keys in further.items()})

    def _parts(self, samples: int, files: int) -> int:
        """The number of `run_model` jobs. One machine gets one, which loads the model only once."""
        if self._evaluation.runner.outputs:
            return 0
        is_local = self._target.execution.cores is not None
        size = self._config.shard_size or (samples if is_local else SAMPLES_PER_JOB)
        return max(1, min(math.ceil(samples / size), files, MAX_JOBS))

    def _missing(self, rejected: list[str]) -> list[bool] | None:
        """For each input file, whether the model must run on it."""
        store = _open_store(self._target, self._inference)
        found, size, unwanted, seen = [], 0, set(rejected), set()
        for key in map(store.key_of, range(len(store.files))):
            outputs = None if key in unwanted or key in seen else store.find(key)
            found.append(outputs is None and key not in seen)
            seen.add(key)
            size += sum(array.nbytes for array in (outputs or {}).values())
            if size > MAX_VERIFIED_BYTES:
                return None
        return found

    def _parts_with(self, missing: list[bool], parts: int) -> list[int]:
        ranges = (part_of(len(missing), number, parts) for number in range(parts))
        return [number for number, own in enumerate(ranges) if any(missing[own.start : own.stop])]

    def _spec(self, inputs: list[str], stage: int, samples: int, threads: int) -> JobSpec:
        return JobSpec(
            inputs=inputs,
            environment=self._environments[stage],
            threads=threads,
            mem_mb=MEMORY_MB,
            minutes=START_MINUTES + math.ceil(samples * SECONDS_PER_SAMPLE / 60),
        )


def _range_of(part: range, files: int) -> str:
    return f"input files {part.start + 1:,} to {part.stop:,} of {files:,}"


def _check_truth(evaluation: Evaluation, target: Resolved) -> None:
    """Refuse a target that lacks the task's truth, before the model is run."""
    task, further = evaluation.task, target.target.tensors
    first = next(iter(target.splits.values()))[0]
    if task in ("segmentation", "restoration") and evaluation.truth not in further:
        hint = suggest(evaluation.truth or "", further)
        raise UserError(f"`truth` must name a further tensor of {target.name}. {hint}")
    has_truth = {
        "classification": first.label is not None,
        "detection": type(target.dataset).objects is not BaseDataset.objects,
    }
    if not has_truth.get(task, True):
        lacks = "class labels" if task == "classification" else "COCO, YOLO or VOC annotations"
        raise UserError(f"`task: {task}` needs {lacks}, which {target.name} lacks. Set `task`.")


def _open_store(target: Plan, inference: Inference) -> "StoredOutputs":
    from tensorbake.evaluation.inputs import Inputs
    from tensorbake.evaluation.store import StoredOutputs

    return StoredOutputs(Inputs(Path(target.build.folder.root)), inference)


def _environment(file: str | None) -> str:
    return os.path.abspath(os.path.expanduser(file)) if file else ENVIRONMENT
