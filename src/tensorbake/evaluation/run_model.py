"""The job that runs the model on those of its input files that have no valid cached output."""

import importlib

from tensorbake.builder.records import Counters
from tensorbake.errors import Unrepeatable
from tensorbake.evaluation.job import EvaluationJob
from tensorbake.evaluation.records import part_of
from tensorbake.evaluation.runners import kind_of
from tensorbake.support.processes import isolated


def run_model(job: EvaluationJob) -> None:
    job.counters = isolated(lambda: _fill_store(job), job.build.name)
    job.finish(job.counters)


def _fill_store(job: EvaluationJob) -> Counters:
    store, files, rejected = job.store, job.inputs.files, set(job.build.rejected)
    missing: dict[str, int] = {}
    for number in part_of(len(files), *job.build.shards[job.name]):
        if (key := store.key_of(number)) in rejected:
            store.discard(key)
        if key in missing or store.find(key) is not None:
            job.tick(files[number].samples)
        else:
            missing[key] = number
    if missing:
        runner = importlib.import_module(f"{__package__}.runners.{kind_of(job.runner)}")
        try:
            for number, outputs, reads in runner.infer(job, list(missing.values())):
                store.put(store.key_of(number), outputs, reads)
                job.counters.written += 1
                job.tick(files[number].samples)
        except Unrepeatable:
            if job.runner.python:  # Other runners are checked before they give an output.
                store.discard_written()
            raise
    return job.counters
