"""Open finished evaluations, to compare them or to draw their pages."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from tensorbake.errors import UserError
from tensorbake.evaluation.comparison import ComparedRun, Comparison
from tensorbake.evaluation.inputs import Inputs
from tensorbake.evaluation.outputs import OutputFiles, OutputSource
from tensorbake.evaluation.records import BESIDE, REPORT, EvaluationBuild, EvaluationState
from tensorbake.evaluation.report import render_report
from tensorbake.evaluation.run import Run
from tensorbake.evaluation.scoring import Scorer, Scores
from tensorbake.evaluation.store import StoredOutputs
from tensorbake.preview.sources import source_dataset
from tensorbake.support.files import read_record, write_atomically


def open_scorer(build: EvaluationBuild, inputs: Inputs) -> Scorer:
    keys, folder = build.evaluation.scoring, build.evaluation.runner.outputs
    source: OutputSource = (
        OutputFiles(inputs, Path(folder).expanduser(), keys)
        if folder
        else StoredOutputs(inputs, build.inference)
    )
    places = inputs.folder, inputs.provenance, build.dataset, build.inference.cache_dir
    return Scorer(
        inputs, Run(source, keys), functools.partial(source_dataset, *places, build.limits)
    )


def open_entry(state: EvaluationState, build: EvaluationBuild | None = None) -> ComparedRun:
    """Open a scored evaluation. Without `build`, use the plan of its last run."""
    build, scores = (
        build or read_record(state.build, EvaluationBuild),
        read_record(state.scores, Scores),
    )
    if build is None or scores is None:
        raise UserError(f"{state.root.name} has not been scored")
    inputs = Inputs(Path(build.target_folder), build.class_names)
    return ComparedRun(build.name, open_scorer(build, inputs), scores)


def draw_page(
    path: Path, build_of: Callable[[str], EvaluationBuild | None] = lambda _: None
) -> None:
    """Write a page for `snakemake --report`, at a `path` in the evaluation's bookkeeping."""
    root = path.resolve().parents[1]
    if path.name == REPORT:
        path.parent.mkdir(exist_ok=True)
        shutil.copyfile(root.parents[1] / root.name / REPORT, path)
        return
    names = path.stem.removeprefix(BESIDE), root.name
    entries = [open_entry(EvaluationState(root.parent / name), build_of(name)) for name in names]
    write_atomically(path, render_report(Comparison(entries)))
