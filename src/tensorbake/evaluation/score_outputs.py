"""The job that scores a runner's outputs, and writes the evaluation's folder."""

import contextlib
import os
from pathlib import Path

import msgspec

from tensorbake.builder.outputs.folder import CHECKSUMS
from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutputs
from tensorbake.evaluation.comparison import ComparedRun, Comparison
from tensorbake.evaluation.finished import open_scorer
from tensorbake.evaluation.job import EvaluationJob
from tensorbake.evaluation.outputs import OutputFiles
from tensorbake.evaluation.records import (
    REPORT,
    SAMPLES,
    SCORE,
    STAGES,
    Rejected,
    Scored,
)
from tensorbake.evaluation.report import render_report
from tensorbake.evaluation.store import StoredOutputs
from tensorbake.support.atomic import AtomicWriter
from tensorbake.support.files import read_record, write_record
from tensorbake.support.processes import isolated
from tensorbake.support.stamps import agree
from tensorbake.support.wording import counted, some_of
from tensorbake.user_code.reads import ABSENT, Read, changed, look_at, stamp_at


def score_outputs(job: EvaluationJob) -> None:
    scored = isolated(lambda: _score(job), job.build.name)
    wanted = set(map(job.state.file, job.build.jobs))
    for path in {path for stage in STAGES for path in job.state.file(stage).glob("*")} - wanted:
        path.unlink(missing_ok=True)
    job.finish(scored)


def _score(job: EvaluationJob) -> Scored:
    build, state = job.build, job.state
    reads = _look_at([Path(build.target_folder, CHECKSUMS)], with_digest=True)
    if folder := job.runner.outputs:
        reads += _look_at(_all_in(Path(folder).expanduser()), with_digest=False)
    scorer = open_scorer(build, job.inputs)
    job.check_code(filter(None, [scorer.function]))
    source = scorer.run.source
    pairs = _refuse_stale(job, source) if isinstance(source, OutputFiles) else {}
    # No file changes until all three are ready.
    with contextlib.ExitStack() as stack:
        writers: list[AtomicWriter] = []

        def create(name: str) -> AtomicWriter:
            writer = AtomicWriter(
                name, f"{build.folder}/{name}", str(state.scratch), writers.append
            )
            stack.callback(writer.discard)
            return writer

        def write_line(line: bytes) -> None:
            samples.write(line)
            job.tick()

        try:
            with create(SAMPLES) as samples:
                scores = scorer.score(write_line)
        except BadOutputs as error:
            if isinstance(source, StoredOutputs) and not job.runner.onnx:
                keys = list(map(source.key_of, error.files))
                write_record(state.rejected, Rejected(build.basis, keys))
            raise
        with create(REPORT) as file:
            file.write(render_report(Comparison([ComparedRun(build.name, scorer, scores)])))
        with create(SCORE) as file:
            file.write(msgspec.json.format(msgspec.json.encode(scores.fields), indent=2) + b"\n")
        reads += scorer.reads
        if other := next((read for read in reads if read.is_content and not read.renewed()), None):
            raise changed(other.path, "scoring")
        for writer in writers:
            writer.close()
            if writer.changed:
                writer.install(writer.current)
    write_record(state.scores, scores)
    write_record(state.pairs, pairs)
    state.rejected.unlink(missing_ok=True)
    reads += source.chains.reads if isinstance(source, StoredOutputs) else []
    reads += _look_at([state.scores, *(Path(one.current) for one in writers)], with_digest=True)
    figures = {name: value for name, value in scores.fields.items() if not isinstance(value, dict)}
    return Scored(build.jobs[job.name].inputs, reads, figures)


def _refuse_stale(job: EvaluationJob, source: OutputFiles) -> dict[tuple[bytes, str], int]:
    """Refuse external outputs that are older than their inputs.

    An output that was scored before is checked against that record instead of by mtime, so no two
    clocks need agree. Returns the new record: each output's stamp, by its path and input key.
    """
    before = read_record(job.state.pairs, dict[tuple[bytes, str], int]) or {}
    scored = {path: stamp for (path, _), stamp in before.items()}
    tensors, pairs, stale = job.build.inference.tensors, {}, set()
    for file, path in source.paths_by_input():
        name = os.fsencode(path.absolute())
        pair, stamp = (name, job.inputs.key_of(file, tensors)), stamp_at(name)
        pairs[pair] = stamp
        was_scored = agree(scored.get(name, ABSENT), stamp)
        is_paired = agree(before.get(pair, ABSENT), stamp)
        if not is_paired and (was_scored or source.predates(path, file, tensors)):
            stale.add(job.inputs.name_of(file))
    if stale:
        raise UserError(
            f"{source.name} is stale: for {counted(len(stale), 'input')}, the output is older than "
            f"the input: {some_of(stale)}. Run the model on them again. If you know that the "
            "outputs are theirs, `touch` those files."
        )
    return pairs


def _all_in(path: Path) -> list[Path | str]:
    found: list[Path | str] = [path] if path.is_file() else []
    for parent, _, names in os.walk(path):
        found += [f"{os.path.abspath(parent)}/", *(Path(parent, name) for name in names)]
    return found


def _look_at(paths: list[Path | str], with_digest: bool) -> list[Read]:
    """Take a `Read` of each path. Strings are kept as given, so a folder keeps its final `/`."""
    names = (path.absolute() if isinstance(path, Path) else path for path in paths)
    return list(filter(None, (look_at(os.fsencode(name), with_digest) for name in names)))
