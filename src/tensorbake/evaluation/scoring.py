"""Score a run, one sample at a time."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from tensorbake.errors import FunctionFailure
from tensorbake.evaluation import BadOutput, BadOutputs
from tensorbake.evaluation.inputs import Inputs, Line
from tensorbake.evaluation.outputs import Outputs, as_outputs
from tensorbake.evaluation.records import FORMAT_VERSION
from tensorbake.evaluation.run import Run, checked
from tensorbake.evaluation.tasks import OpenDataset, Tallies, load_task
from tensorbake.support.wording import counted, table
from tensorbake.user_code.function import UserFunction
from tensorbake.user_code.reads import Read

MAX_SHOWN = 10
NAMING_FIELDS = ("source", "image_id", "box")

_encode = msgspec.json.Encoder().encode


class Scores(msgspec.Struct):
    fields: dict[str, Any]  # as `score.json` has them
    merits: list[float]
    rows: bytes
    columns: int
    counts: list[int]  # the number of tally rows for each sample

    @property
    def tallies(self) -> Tallies:
        owners = np.repeat(np.arange(len(self.counts)), self.counts)
        return Tallies(np.frombuffer(self.rows).reshape(len(owners), self.columns), owners)


class Scorer:
    def __init__(self, inputs: Inputs, run: Run, open_dataset: OpenDataset) -> None:
        self.inputs, self.run, self.task = inputs, run, load_task(inputs, run, open_dataset)
        self.function = None
        if call := run.keys.function:
            self.function = UserFunction(call, ["the outputs"], ["sample"] * call.with_sample)

    def predict(self, group: range) -> Any:
        return self.task.predict(group, self._outputs(group))

    def score(self, write: Callable[[bytes], object] | None = None) -> Scores:
        """Score every sample, passing each line of `samples.jsonl` to `write`.

        Raises BadOutputs at the end, with all the samples that could not be scored.
        """
        task, source = self.task, self.run.source
        task.check()
        if left_out := self.inputs.provenance["skipped"] + len(self.inputs.provenance["dropped"]):
            samples = counted(left_out, "sample")
            task.warnings.append(
                f"the score leaves out {samples} that the target skipped or dropped"
            )
        merits, rows, counts, bad = [], bytearray(), [], dict[range, str]()
        for group in task.groups:
            try:
                verdict = task.judge(group, self.predict(group))
            except BadOutput as cause:
                bad[group] = str(cause)
                continue
            tally = np.asarray(verdict.tally, np.float64).reshape(-1, task.columns)
            rows += tally.tobytes()
            counts.append(len(tally))
            merits.append(float(verdict.merit))
            if write:
                write(_encode(self.naming(group) | verdict.fields) + b"\n")
        if bad:
            shown = [(self._describe(group), bad[group]) for group in list(bad)[:MAX_SHOWN]]
            raise BadOutputs(
                f"{source.name} gives outputs that cannot be scored, for {len(bad):,} of "
                f"{counted(len(task.groups), 'sample')}.{self.run.type_hint}\n{table(shown)}",
                (self.run.file_of(index) for group in bad for index in group),
            )
        if self.function:
            self.function.check_reads()
        fields = {"format_version": FORMAT_VERSION, "task": task.keys.task, "samples": len(counts)}
        scores = Scores(fields, merits, bytes(rows), task.columns, counts)
        scores.fields |= task.summarise(scores.tallies) | {"warnings": task.warnings}
        return scores

    def naming(self, group: range) -> Line:
        """The manifest fields that identify the sample."""
        line = self.inputs.lines[group.start]
        names = NAMING_FIELDS if self.task.merges_tiles else (*NAMING_FIELDS, "tile")
        return {name: line[name] for name in names if name in line}

    @property
    def reads(self) -> list[Read]:
        return self.task.reads + (self.function.reads() if self.function else [])

    def _describe(self, group: range) -> str:
        source = self.inputs.lines[group.start]["source"]
        file = self.run.source.describe(self.run.file_of(group.start))
        return str(source if file == source else f"{source} ({file})")

    def _outputs(self, group: range) -> Iterator[Outputs]:
        for index in group:
            if self.function:
                yield self._postprocess(self.function, index)
            else:
                yield self.run.sample(index)

    def _postprocess(self, function: UserFunction, index: int) -> Outputs:
        line, call = self.inputs.lines[index], self.run.keys.function
        outputs = {name: array.copy() for name, array in self.run.sample(index).items()}
        keywords = {"sample": copy.deepcopy(line)} if call and call.with_sample else {}
        takes_text = self.run.keys.task == "text"

        def use(decode: Callable[..., Any]) -> Outputs:
            return as_outputs(decode(outputs.get("", outputs), **keywords), takes_text)

        try:
            found = function.run(use, line["source"])
        except FunctionFailure as cause:
            raise BadOutput(str(cause)) from None
        return {name: checked(array) for name, array in found.items()}
