"""One progress bar over the images of all targets, fed by the counters that jobs write."""

import sys
import threading
import time

from tqdm import tqdm

from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.records import Counters
from tensorbake.builder.state import flat
from tensorbake.evaluation.plan import EvaluationPlan
from tensorbake.support.files import read_record

DECODE_WEIGHT = 2  # decoding an image takes about twice as long as writing it
MODEL_WEIGHT = 20
SECONDS_BETWEEN_FRAMES = 0.25
SECONDS_BETWEEN_LINES = 10


class Progress(threading.Thread):
    def __init__(self, plans: list[Plan], evaluations: list[EvaluationPlan]) -> None:
        super().__init__(daemon=True)
        self._done = threading.Event()
        # For each job that will run, by its counters' file: its sample count and weight per sample.
        self._open = {}
        images: dict[str, int] = {}  # by target
        for plan in plans:
            for jobs, weight in ((plan.to_decode, DECODE_WEIGHT), (plan.to_emit, 1)):
                for job, count in jobs.items():
                    self._open[plan.state.progress / flat(job)] = (count, weight)
            images[plan.build.name] = max(sum(plan.to_decode.values()), sum(plan.to_emit.values()))
        for evaluation in evaluations:
            build, samples = evaluation.build, sum(evaluation.target.build.counts.values())
            for job, (_, parts) in () if evaluation.scored else build.shards.items():
                self._open[evaluation.state.progress / flat(job)] = samples // parts, MODEL_WEIGHT
                images[build.evaluation.target] = samples
        self._images = sum(images.values())
        self._work = sum(count * weight for count, weight in self._open.values())
        self._finished_work = 0

    def run(self) -> None:
        if not self._images:
            return
        is_terminal = sys.stderr.isatty()
        start = time.monotonic()
        pause = SECONDS_BETWEEN_FRAMES if is_terminal else SECONDS_BETWEEN_LINES
        with tqdm(total=self._images, unit=" images", smoothing=0, disable=not is_terminal) as bar:
            is_last = False
            while not is_last:
                is_last = self._done.wait(pause)
                done = self._images_done()
                if is_terminal:
                    bar.update(done - bar.n)
                elif not is_last:
                    print(_line(done, self._images, time.monotonic() - start), file=sys.stderr)

    def stop(self) -> None:
        self._done.set()
        self.join()

    def _images_done(self) -> int:
        partial = 0
        for path, (count, weight) in list(self._open.items()):
            samples = (read_record(path, Counters) or Counters()).samples
            if samples < count:
                partial += samples * weight
            else:
                self._finished_work += count * weight
                del self._open[path]
        return self._images * (self._finished_work + partial) // self._work


def _line(done: int, total: int, seconds: float) -> str:
    rate = done / seconds
    left = tqdm.format_interval((total - done) / rate) if done else "?"
    return f"{done:,}/{total:,} images ({100 * done // total}%), {rate:,.0f} images/s, {left} left"
