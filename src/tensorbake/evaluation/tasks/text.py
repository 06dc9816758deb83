"""`text`: word accuracy and character error rate, from a recogniser's class at each step."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.run import is_row, misshapen, only
from tensorbake.evaluation.tasks import Figure, SampleScore, Tallies, Task
from tensorbake.support.text import read_text, split_lines
from tensorbake.support.wording import printable, some_of
from tensorbake.user_code.reads import look_at

MAX_SPECIAL_CLASSES = 4  # the start, the end, padding, and an unknown character


class Text(Task[str]):
    decides = True
    columns = 3  # whether it is right, its edits, the true text's length

    def check(self) -> None:
        if bare := [line["source"] for line in self.inputs.lines if line.get("text") is None]:
            raise UserError(f"some of the target's samples have no text: {some_of(bare)}")

    def predict(self, group: range, outputs: Iterator[Outputs]) -> str:
        if (array := only(next(outputs))).dtype.kind == "U":  # from `postprocess`
            return str(array.item())
        is_ctc, alphabet, end = self.keys.decoder != "attention", self._alphabet, self.keys.end
        start = int(is_ctc) if self.keys.alphabet_start is None else self.keys.alphabet_start
        own = range(start, start + len(alphabet))
        steps = self._steps(array, max(own.stop, len(alphabet) + 1), is_ctc)
        if is_ctc:
            steps = [step for step, _ in groupby(steps)]
        else:
            ends = (n for n, s in enumerate(steps) if (s not in own if end is None else s == end))
            steps = steps[: next(ends, None)]
        return "".join(alphabet[step - start] for step in steps if step in own)

    def judge(self, group: range, prediction: str) -> SampleScore:
        text = str(self.inputs.lines[group.start]["text"])
        truth, found = self._plain(text), self._plain(prediction)
        edits = Levenshtein.distance(truth, found)
        fields = {"text": text, "prediction": prediction, "correct": not edits, "edits": edits}
        return SampleScore(fields, [(not edits, edits, len(truth))], -edits / max(len(truth), 1))

    def summarise(self, tallies: Tallies) -> dict[str, Any]:
        right, edits, length = tallies.rows.sum(0).tolist()
        if self.keys.alphabet:
            written = self._plain("".join(str(line["text"]) for line in self.inputs.lines))
            if lacking := set(written) - set(self._plain("".join(self._alphabet))):
                self.warnings.append(
                    f"the texts have characters that the alphabet lacks: "
                    f"{some_of([f'`{one}`' for one in lacking], 12)}. They count as errors, "
                    "unless the key `ignore_case` or the key `ignore_symbols` is set."
                )
        return {"word_accuracy": right / len(tallies.rows), "cer": edits / max(length, 1)}

    def decision(self, prediction: str) -> str:
        return prediction

    def draw(self, group: range, prediction: str | None) -> Figure:
        from tensorbake.evaluation.drawing import tensor_pixels

        if prediction is None:
            text = str(self.inputs.lines[group.start]["text"])
            return Figure(tensor_pixels(self.inputs, group.start), f"“{text}”")
        return Figure(None, f"“{prediction}”")

    def _steps(self, array: NDArray[Any], classes: int, is_ctc: bool) -> list[int]:
        """The class at each step.

        `classes` is the alphabet's length plus one, or the end of its range if that is larger.
        """
        most = classes + MAX_SPECIAL_CLASSES * (not is_ctc)
        if is_row(array) and array.dtype.kind in "iu":
            if array.size and array.max() >= most:
                raise BadOutput(f"it names the class {array.max()}, of {classes:,}")
            return list(array.reshape(-1).tolist())
        if array.ndim == 1 and array.size % classes == 0 and is_ctc:
            array = array.reshape(-1, classes)
        if array.ndim > 1 and classes <= array.shape[-1] <= most:
            steps = array.argmax(-1)
            if is_row(steps):  # A batch axis of 1 may come after that of the steps.
                return list(steps.reshape(-1).tolist())
        kind = "the blank" if is_ctc else f"up to {MAX_SPECIAL_CLASSES} classes such as the end"
        hint = ". The key `shape` gives a raw file its axes" * (array.ndim == 1)
        expected = f"steps x {classes:,}: the alphabet's {len(self._alphabet):,} and {kind}{hint}"
        raise misshapen(array, expected)

    def _plain(self, text: str) -> str:
        text = text.lower() if self.keys.ignore_case else text
        return "".join(filter(str.isalnum, text)) if self.keys.ignore_symbols else text

    @functools.cached_property
    def _alphabet(self) -> list[str]:
        if not (given := self.keys.alphabet):
            raise UserError("without the key `alphabet`, `postprocess` must return the text")
        path = os.path.abspath(os.path.expanduser(given))
        if os.path.isfile(path) or given.lower().endswith(".txt"):
            self.reads += filter(None, [look_at(os.fsencode(path))])
            return read_alphabet(path)
        if repeated := [one for one, count in Counter(given).items() if count > 1]:
            raise UserError(
                f"the key `alphabet` names no file, and has `{printable(repeated[0])}` twice"
            )
        return list(given)


def read_alphabet(path: str) -> list[str]:
    """Read one character from each line, or all from a single line. A line may be just a space."""
    lines = [line.rstrip("\r\n") for line in split_lines(read_text(path))]
    entries = [line.strip(" \t") or line for line in lines if line]
    if len(entries) == 1:
        return list(next(filter(None, lines)))
    if not entries:
        raise UserError(f"{path} holds no characters")
    if odd := [entry for entry in entries if len(entry) > 1 and re.search(r"[ \t]", entry)]:
        raise UserError(f"{path}: expected one character on each line, not `{printable(odd[0])}`")
    return entries
