"""`classification`: top-1 and top-5, from scores, one sigmoid, or a class's number."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutput, BadOutputs
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.run import is_row, misshapen, only
from tensorbake.evaluation.tasks import Figure, SampleScore, Tallies, Task, by_class, ratio
from tensorbake.evaluation.tasks.causes import IMAGENET_CLASSES, likely_causes
from tensorbake.support.wording import counted, some_of, table

MAX_SHOWN = 10
# If a larger share of the predictions is beyond the target's classes, the rows are being misread or
# the labels are not the model's.
MAX_STRAY = 0.25


class Answer(NamedTuple):
    top: int
    scores: NDArray[Any]  # or the one value that stands for them


class Classification(Task[Answer]):
    decides = True
    columns = 4  # whether it is right, the rank of its label, its top class, its number of values

    def check(self) -> None:
        lines = self.inputs.lines
        if all(line["label"] is None for line in lines):
            raise UserError(
                "the target has no class labels, so it has no top-1. Set the key `task` for "
                "another kind of model, or compare two runs."
            )
        if bare := [line["source"] for line in lines if line["label"] is None]:
            raise UserError(f"some of the target's samples have no label: {some_of(bare)}")
        if below := [line["source"] for line in lines if line["label"] < 0]:
            raise UserError(
                f"a label below 0 is no class: {some_of(below)}. Renumber the labels with the "
                "target's `label_offset` or the dataset's `classes`, or leave those samples out."
            )

    def predict(self, group: range, outputs: Iterator[Outputs]) -> Answer:
        array = only(next(outputs))
        if not array.size or not is_row(array):
            raise misshapen(array, "one row of scores")
        if len(scores := array.reshape(-1)) > 1:
            if scores[top := int(scores.argmax())] == -np.inf:
                raise BadOutput("every score is minus infinity")
            return Answer(top, scores)
        value, threshold = float(scores[0]), self.keys.threshold
        if threshold is None and value.is_integer():
            return Answer(int(value), scores)
        if self._last_label > 1:
            raise BadOutput(f"its one value is {value:g}, which is no class's number")
        if threshold is None and not 0 <= value <= 1:
            raise BadOutput(
                f"its one value is {value:g}, which is no sigmoid. For a logit, set the key "
                "`threshold` to 0."
            )
        return Answer(int(value > (0.5 if threshold is None else threshold)), scores)

    def judge(self, group: range, prediction: Answer) -> SampleScore:
        label, (top, scores) = self.inputs.lines[group.start]["label"], prediction
        rank = int(top != label)
        if rank and label < len(scores) > 1:
            # Of equal scores the first class wins, as with `argmax`. Quantised outputs often tie.
            own = scores[label]
            rank = int(np.count_nonzero(scores > own) + np.count_nonzero(scores[:label] == own))
        fields = {"label": label, "prediction": top, "correct": not rank}
        if len(scores) > 1:
            fields["rank"] = rank + 1
        return SampleScore(fields, [(not rank, rank, top, len(scores))], 1 / (rank + 1))

    def summarise(self, tallies: Tallies) -> dict[str, Any]:
        right, ranks, tops, sizes = tallies.rows.T.astype(np.int64)
        labels, classes = self.inputs.built.labels, self._one_size(sizes)
        if classes > 1:
            self._check_classes(classes, tops)
        else:
            classes = max(self.inputs.provenance.get("classes") or 0, self._last_label + 1, 2)
        self.warnings += likely_causes(tops, labels, classes, self.inputs.provenance)
        present, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
        names = [self._names[label] for label in present.tolist()]
        return {
            "classes": classes,
            "top1": float(right.mean()),
            "top5": float(np.mean(ranks < 5)) if sizes[0] > 1 else None,
            **by_class(names, ratio(np.bincount(places, right).astype(float), counts), counts),
        }

    def decision(self, prediction: Answer) -> int:
        return prediction.top

    def draw(self, group: range, prediction: Answer | None) -> Figure:
        from tensorbake.evaluation.drawing import tensor_pixels

        label = self.inputs.lines[group.start]["label"]
        shown = label if prediction is None else prediction.top
        name = self.inputs.class_names.get(shown) or self._names.get(shown, str(shown))
        text = f"class {shown}" + f", {name}" * (name != str(shown))
        if prediction is None:
            return Figure(tensor_pixels(self.inputs, group.start), text)
        rank = self.judge(group, prediction).fields.get("rank", 1)
        return Figure(None, text + f"; the true class has rank {rank}" * (rank > 1))

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        return {one["label"]: one.get("class") or str(one["label"]) for one in self.inputs.lines}

    @functools.cached_property
    def _last_label(self) -> int:
        return int(self.inputs.built.labels.max())

    def _one_size(self, sizes: NDArray[np.int64]) -> int:
        """The samples' common number of values. Raises BadOutputs for those unlike the majority."""
        usual = Counter(sizes.tolist()).most_common(1)[0][0]
        odd = {self.run.file_of(n): sizes[n] for n in np.flatnonzero(sizes != usual).tolist()}
        if odd:
            source = self.run.source
            rows = [
                (source.describe(n), f"{size:,} values, not {usual:,}") for n, size in odd.items()
            ]
            heading = f"{source.name} gives {counted(len(odd), 'output')} of the wrong size"
            raise BadOutputs(f"{heading}\n{table(rows[:MAX_SHOWN])}", odd)
        return int(usual)

    def _check_classes(self, classes: int, tops: NDArray[np.int64]) -> None:
        run, provenance = self.run, self.inputs.provenance
        least = IMAGENET_CLASSES if provenance["dataset"]["kind"] == "imagenet" else 0
        known = provenance.get("classes") or least
        found = f"{run.source.name} gives {counted(classes, 'value')} for each sample"
        every_file = range(len(run.source.files))
        if classes <= self._last_label or (classes < least and not self.keys.classes):
            most = max(self._last_label + 1, least, known)
            message = f"{found}, but the target has {most:,} classes.{run.type_hint}"
            raise BadOutputs(message, every_file)
        if known and classes > known + 1 and not self.keys.classes:
            message = f"{found}, and the target has {known:,} classes"
            # Raw values do not say whether there are twice the classes, or twice the rows.
            is_doubled = run.guesses_type and classes == 2 * known
            if least or is_doubled or np.mean(tops > known) > MAX_STRAY:
                advice = "If the model has that many, say so with the key `classes`."
                raise BadOutputs(f"{message}. {advice}{run.type_hint}", every_file)
            self.warnings.append(message)
