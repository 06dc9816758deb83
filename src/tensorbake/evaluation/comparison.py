"""Compare scored runs with the first one, on the samples that all of them have."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.config.evaluations import TASKS
from tensorbake.errors import UserError
from tensorbake.evaluation.differences import Differences, differences
from tensorbake.evaluation.fields import RAW_FIELDS, SHARES_OF_SAMPLES, TITLES, shown, with_count
from tensorbake.evaluation.scoring import Scorer, Scores
from tensorbake.evaluation.tasks import Floats
from tensorbake.support.wording import counted

RESAMPLINGS = 1000
VALUES_AT_A_TIME = 20_000_000
Z_95 = 1.959964


class ComparedRun(NamedTuple):
    name: str
    scorer: Scorer
    scores: Scores


class Comparison:
    def __init__(self, entries: Sequence[ComparedRun]) -> None:
        tasks = {entry.scores.fields["task"]: entry.name for entry in entries}
        if len(tasks) > 1:
            listed = " and ".join(f"{name} is of {task}" for task, name in tasks.items())
            raise UserError(f"only evaluations of one task can be compared: {listed}")
        self.entries, (self.task,) = entries, tasks
        self.field = next(iter(TASKS[self.task].fields), None)
        self.places = _common_places(entries)  # the common samples' indices in each entry
        self.samples = len(self.places[0])
        self.notes = [
            f"{entry.name} has {counted(len(entry.scores.merits), 'sample')}. The table goes by "
            f"the {self.samples:,} that all have."
            for entry in entries
            if len(entry.scores.merits) > self.samples
        ]
        groups = [
            [entry.scorer.task.groups[place] for place in own]
            for entry, own in zip(entries, self.places, strict=True)
        ]
        self.differences: list[Differences] = [
            differences(entries[0].scorer, entry.scorer, list(zip(groups[0], own, strict=True)))
            for entry, own in zip(entries[1:], groups[1:], strict=True)
        ]
        self.notes += [warning for one in self.differences for warning in one.warnings]
        self.rows = self._rows()

    def most_changed(self, number: int) -> list[int]:
        """The common samples' indices, ordered by how much they changed in entry `number`."""
        first, own = (np.take(self.entries[n].scores.merits, self.places[n]) for n in (0, number))
        return self.differences[number - 1].ranking(np.abs(own - first))

    def table(self, rows: Sequence[dict[str, Any]]) -> list[list[str]]:
        """The formatted cells of the table, with a first row of headings."""
        field, alone = self.field, len(rows) == 1
        raw = [name for name in RAW_FIELDS if any(row[name] is not None for row in rows[1:])]
        headings = [TITLES[field], "difference", "95% interval", "verdict"] if field else []
        cells = [["", *headings[: 1 if alone else None], *map(TITLES.__getitem__, raw)]]
        for row in rows:
            own = [with_count(field, row["score"], self.samples)] if field else []
            if row is not rows[0]:
                if field:
                    ends = (shown(field, end, "+") for end in row["interval"] or ())
                    own += [shown(field, row["difference"], "+"), " to ".join(ends), _verdict(row)]
                own += [shown(name, row[name]) for name in raw]
            cells.append([row["name"], *own, *[""] * (len(cells[0]) - len(own) - 1)])
        return cells

    def _rows(self) -> list[dict[str, Any]]:
        same = dict(zip(RAW_FIELDS, (1.0, 1.0, 0.0), strict=True))
        raw: list[dict[str, Any]] = [same, *(one.fields for one in self.differences)]
        blank = dict.fromkeys(("score", "difference", "interval"))
        rows = [
            {"name": one.name, **blank, **own} for one, own in zip(self.entries, raw, strict=True)
        ]
        if self.field:
            scores = self._measure(np.ones((1, self.samples)))[:, 0]
            for row, score, interval in zip(rows, scores.tolist(), self._intervals(), strict=True):
                difference = score - scores.item(0)
                if not difference and row["max_difference"] == 0:
                    interval = 0.0, 0.0  # Identical outputs leave no uncertainty.
                ends = interval and [min(interval[0], difference), max(interval[1], difference)]
                row |= {"score": score, "difference": difference, "interval": ends}
        return rows

    def _intervals(self) -> list[tuple[float, float] | None]:
        if len(self.entries) == 1 or self.samples < 2:
            return [None] * len(self.entries)
        if self.field in SHARES_OF_SAMPLES:
            pairs = zip(self.entries, self.places, strict=True)
            right = [entry.scores.tallies.rows[own, 0] > 0 for entry, own in pairs]
            return [paired_shares(right[0], own) for own in right]
        random, count = np.random.default_rng(0), self.samples
        step = max(1, VALUES_AT_A_TIME // max(sum(one.scores.counts) for one in self.entries))
        sizes = (min(step, RESAMPLINGS - done) for done in range(0, RESAMPLINGS, step))
        draws = (random.multinomial(count, np.full(count, 1 / count), size) for size in sizes)
        scores = np.concatenate([self._measure(weights.astype(float)) for weights in draws], 1)
        return [percentile_interval(own - scores[0], count) for own in scores]

    def _measure(self, weights: Floats) -> Floats:
        found = []
        for entry, places in zip(self.entries, self.places, strict=True):
            own = np.zeros((len(weights), len(entry.scores.merits)))
            own[:, places] = weights
            found.append(entry.scorer.task.measure(entry.scores.tallies, own))
        return np.array(found)


def paired_shares(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> tuple[float, float]:
    """Bonett and Price's interval for the difference between two paired proportions.

    A bootstrap would count four gains and no loss as a certain improvement.
    """
    count = len(first) + 2
    gains, losses = (
        (np.count_nonzero(one) + 1) / count for one in (second & ~first, first & ~second)
    )
    half = Z_95 * math.sqrt((gains + losses - (gains - losses) ** 2) / count)
    return max(gains - losses - half, -1), min(gains - losses + half, 1)


def percentile_interval(resampled: Floats, samples: int) -> tuple[float, float] | None:
    """A 95% bootstrap interval, widened by Student's t, as few samples make it too narrow."""
    from scipy.special import ndtr, stdtrit

    if not np.isfinite(resampled).any():
        return None
    tail = ndtr(math.sqrt(samples / (samples - 1)) * stdtrit(samples - 1, 0.025))
    low, high = np.nanquantile(resampled, [tail, 1 - tail]).tolist()
    return low, high


def _verdict(row: dict[str, Any]) -> str:
    if not row["interval"]:
        return ""
    low, high = row["interval"]
    if row["max_difference"] == 0 == row["difference"]:
        return "the same"
    return "better" if low > 0 else "worse" if high < 0 else "within noise"


def _common_places(entries: Sequence[ComparedRun]) -> list[list[int]]:
    indexes = []
    for entry in entries:
        scorer, seen, index = entry.scorer, Counter[str](), {}
        for place, group in enumerate(scorer.task.groups):
            line = scorer.inputs.lines[group.start]
            name = repr((line["source"], line.get("box"), line.get("tile", 0)))
            seen[name] += 1  # A function may list one image twice.
            index[name, seen[name]] = place
        indexes.append(index)
    if not (common := [key for key in indexes[0] if all(key in own for own in indexes)]):
        raise UserError(f"{' and '.join(one.name for one in entries)} have no sample in common")
    return [[index[key] for key in common] for index in indexes]
