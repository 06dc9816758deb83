"""Score a runner's outputs against a target's labels, or against another run."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.api import BuiltTarget
from tensorbake.errors import UserError
from tensorbake.tools.score.causes import likely_causes
from tensorbake.tools.score.logits import Options, Run

MAX_MOVED = 5


class Moved(NamedTuple):
    source: str
    cosine: float
    top_class: int
    other_top_class: int


def score(
    built: BuiltTarget, outputs: Path, against: Path | None, options: Options
) -> dict[str, Any]:
    """The report, as `score --json` prints it. Accuracies are None for a target without labels."""
    labelled = np.array([line["label"] is not None for line in built.manifest])
    if labelled.any() and not labelled.all():
        raise UserError("some of the target's samples have no label, so it cannot be scored")
    if against is None and not labelled.any():
        raise UserError(
            "the target has no class labels, so there is no accuracy. Compare two runs with "
            "--against; for detection, see examples/accuracy/."
        )
    runs = [Run(built, path, options) for path in (outputs, against) if path]
    if len({run.classes for run in runs}) > 1:
        sizes = " and ".join(f"{run.classes:,} in {run.path}" for run in runs)
        raise UserError(f"the runs differ in the number of values for a sample: {sizes}")
    tops, ranks, cosines = _measure(runs, built.labels)
    report: dict[str, Any] = {"samples": len(built), "classes": runs[0].classes}
    report |= _accuracy(ranks[0][labelled])
    if against is not None:
        report["against"] = _accuracy(ranks[1][labelled])
        report["agreement"] = float(np.mean(tops[0] == tops[1]))
        report["cosine"] = float(cosines.mean())
        # A changed top class comes first, however small the change behind it.
        worst = np.lexsort((cosines, tops[0] == tops[1]))[:MAX_MOVED].tolist()
        moved = (
            Moved(built.manifest[i]["source"], cosines.item(i), *tops[:, i].tolist()) for i in worst
        )
        report["moved_most"] = [one._asdict() for one in moved if one.cosine < 1 - 1e-12]
    report["warnings"] = [warning for run in runs for warning in run.warnings]
    if labelled.any():
        labels, classes = built.labels[labelled], runs[0].classes
        report["warnings"] += likely_causes(tops[0][labelled], labels, classes, built.provenance)
    return report


def _accuracy(ranks: NDArray[Any]) -> dict[str, float | None]:
    return {f"top{k}": float(np.mean(ranks < k)) if len(ranks) else None for k in (1, 5)}


def _measure(runs: list[Run], labels: NDArray[np.int64]) -> tuple[Any, Any, Any]:
    """Each run's top classes and the ranks of the labels; and the cosines between two runs."""
    tops, ranks = (np.empty((len(runs), len(labels)), np.int64) for _ in range(2))
    cosines = np.ones(len(labels))
    for place, rows in enumerate(zip(*(run.rows() for run in runs), strict=True)):
        label = labels.item(place)
        for number, row in enumerate(rows):
            tops[number, place] = row.argmax()
            # Of equal scores the first class wins, as with `argmax`. Quantised outputs often tie.
            own = row[label]
            ranks[number, place] = np.count_nonzero(row > own) + np.count_nonzero(
                row[:label] == own
            )
        if len(rows) > 1:
            cosines[place] = _cosine(*rows)
    return tops, ranks, cosines


def _cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    finite = np.isfinite(a + b)
    a, b = a[finite], b[finite]
    lengths = float(np.sqrt((a @ a) * (b @ b)))
    return min(float(a @ b) / lengths, 1.0) if lengths else float(np.array_equal(a, b))
