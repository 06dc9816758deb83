"""The job that fails if a score misses its `require`. The score and the outputs are kept."""

from tensorbake.builder.jobs.harness import BaseJob
from tensorbake.builder.state import State
from tensorbake.errors import UserError
from tensorbake.evaluation.fields import misses
from tensorbake.evaluation.records import EvaluationBuild, Scored


class Gate(BaseJob[EvaluationBuild]):
    def __init__(self, state: State, name: str, threads: int) -> None:
        super().__init__(state, name, threads, EvaluationBuild)


def check_requirements(job: Gate) -> None:
    scored = job.read(job.state.file(job.build.score_job), Scored)
    if missed := misses(job.build.evaluation.require, scored.fields):
        raise UserError("; ".join(missed))
    job.finish(None)
