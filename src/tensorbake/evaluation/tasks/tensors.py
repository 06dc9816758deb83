"""`tensors`: outputs of any kind, which have no truth and are only compared."""

from collections.abc import Iterator
from typing import Any

from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.run import is_row
from tensorbake.evaluation.tasks import Figure, SampleScore, Tallies, Task


class Tensors(Task[Outputs]):
    decides = True

    def predict(self, group: range, outputs: Iterator[Outputs]) -> Outputs:
        return next(outputs)

    def judge(self, group: range, prediction: Outputs) -> SampleScore:
        shapes = {name or "output": array.shape for name, array in prediction.items()}
        return SampleScore({"shapes": shapes}, [[sum(one.size for one in prediction.values())]], 0)

    def summarise(self, tallies: Tallies) -> dict[str, Any]:
        sizes = tallies.rows[:, 0]
        return {"classes": int(sizes[0]) if sizes.min() == sizes.max() else None}

    def decision(self, prediction: Outputs) -> int | None:
        """The top class if the output is a single row of values, or else None."""
        array, *others = prediction.values()
        return int(array.argmax()) if not others and array.size > 1 and is_row(array) else None

    def draw(self, group: range, prediction: Outputs | None) -> Figure:
        from tensorbake.evaluation.drawing import tensor_pixels

        if prediction is None:
            return Figure(tensor_pixels(self.inputs, group.start), "")
        spans = (
            f"{name or 'values'} from {float(array.min()):.4g} to {float(array.max()):.4g}"
            for name, array in prediction.items()
            if array.size
        )
        return Figure(None, "; ".join(spans))
