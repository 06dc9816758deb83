"""Score outputs that lie in folders, outside the workflow: what `tensorbake score` does."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorbake.config.evaluations import TASKS, Scoring, given_tensors
from tensorbake.config.model import Config
from tensorbake.errors import UserError
from tensorbake.evaluation.comparison import ComparedRun, Comparison
from tensorbake.evaluation.inputs import Inputs
from tensorbake.evaluation.outputs import OutputFiles
from tensorbake.evaluation.run import Run
from tensorbake.evaluation.scoring import Scorer
from tensorbake.preview.sources import source_dataset
from tensorbake.support.files import write_atomically
from tensorbake.support.wording import counted, some_of

MAX_MOVED = 5


def score_folders(
    inputs: Inputs,
    runs: Sequence[tuple[Path, Scoring, str]],
    config: Config,
    dataset: dict[str, Any] | None,
    html: Path | None,
) -> dict[str, Any]:
    """Score the first run, and compare it with the second if there is one.

    Each of `runs` has its outputs' path, its scoring keys, and the prefix of those keys in
    messages.
    """
    places = inputs.folder, inputs.provenance, dataset, config.cache_dir, config.limits
    entries = []
    for path, keys, prefix in runs:
        source = OutputFiles(inputs, path, keys)
        scorer = Scorer(
            inputs, Run(source, keys, prefix), functools.partial(source_dataset, *places)
        )
        scorer.task.warnings += _staleness(inputs, source, keys)
        entries.append(ComparedRun(str(path), scorer, scorer.score()))
    report = entries[0].scores.fields
    if len(entries) == 1 and not html:
        return report
    comparison = Comparison(entries[::-1])
    if html:
        from tensorbake.evaluation.report import render_report

        write_atomically(html, render_report(comparison))
    return report | _against(comparison) if len(entries) > 1 else report


def _against(comparison: Comparison) -> dict[str, Any]:
    (other, own), row, (changes,) = comparison.entries, comparison.rows[1], comparison.differences
    classes = [entry.scores.fields.get("classes") for entry in (own, other)]
    if comparison.task == "classification" and classes[0] != classes[1]:
        raise UserError(
            f"the runs differ in the number of values for a sample: {classes[0]:,} in {own.name} "
            f"and {classes[1]:,} in {other.name}.{other.scorer.run.type_hint}"
        )
    moved = [
        {
            "source": own.scorer.naming(own.scorer.task.groups[place])["source"],
            "cosine": None if math.isnan(cosine := changes.cosines.item(place)) else cosine,
            "top_class": changes.classes[place][1],
            "other_top_class": changes.classes[place][0],
        }
        for place in changes.ranking()[:MAX_MOVED]
    ]
    warnings = [text for entry in (own, other) for text in entry.scores.fields["warnings"]]
    return {
        "against": {name: other.scores.fields.get(name) for name in TASKS[comparison.task].fields},
        **{name: value for name, value in row.items() if name not in ("name", "score")},
        "moved_most": moved,
        "warnings": list(dict.fromkeys(warnings + comparison.notes)),
    }


def _staleness(inputs: Inputs, source: OutputFiles, keys: Scoring) -> list[str]:
    further = inputs.provenance.get("tensors", {})
    tensors = given_tensors(keys, {name: own.get("derive") for name, own in further.items()})
    pairs = source.paths_by_input()
    old = {inputs.name_of(file) for file, path in pairs if source.predates(path, file, tensors)}
    if not old:
        return []
    return [
        f"{source.name} may be stale, and its score wrong: for {counted(len(old), 'input')}, the "
        f"output is older than the input: {some_of(old)}. Run the model on them again."
    ]
