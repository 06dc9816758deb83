"""Show evaluations beside the first, with an interval that says whether a difference is noise.

Those that are stale are brought up to date first. It fails if one misses its `require`, or if a
row after the first misses --require, which also takes difference, agreement, cosine and
max_difference.
"""

import argparse
import contextlib
import sys

from tensorbake.builder.plan.planner import Execution, make_plan
from tensorbake.cli._comparing import add_options, present, refuse_stray_names, run_workflow
from tensorbake.cli._requirements import add_require_option, requirements
from tensorbake.cli._settings import overrides, read_config
from tensorbake.config.evaluations import TASKS
from tensorbake.config.loading import find_evaluation
from tensorbake.config.model import Config
from tensorbake.config.reading import merge
from tensorbake.errors import UserError
from tensorbake.evaluation.fields import RAW_FIELDS, misses
from tensorbake.evaluation.plan import EvaluationPlan, plan_evaluation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="EVALUATION")
    add_require_option(parser)
    add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.evaluation.comparison import Comparison
    from tensorbake.evaluation.finished import open_entry

    refuse_stray_names(arguments)
    settings, config, names = overrides(arguments), read_config(arguments), arguments.names
    evaluations = [find_evaluation(config, name) for name in names]
    fields = TASKS[evaluations[0].task].fields
    require = requirements(arguments, (*fields, "difference", *RAW_FIELDS))
    plans = {name: _finished(config, name) for name in names}
    if stale := [name for name, plan in plans.items() if plan is None]:
        ungated = merge(settings, {"evaluations": {name: {"require": None} for name in stale}})
        if status := run_workflow(stale, ungated, arguments.passed_on, sys.stderr.write):
            return status
        plans |= {name: _finished(config, name) for name in stale}
    entries = []
    for name in names:
        if (plan := plans[name]) is None:
            raise UserError(f"{name} is stale again. `tensorbake plan {name}` says why.")
        entries.append(open_entry(plan.state, plan.build))
    comparison = Comparison(entries)
    present(comparison, comparison.rows, arguments)
    missed = []
    for entry, evaluation, row in zip(entries, evaluations, comparison.rows, strict=True):
        own = entry.scores.fields
        is_gated = entry is not entries[0] or len(entries) == 1
        texts = misses(evaluation.require, own) + (misses(require, own | row) if is_gated else [])
        missed += [f"{entry.name}: {text}" for text in texts]
    if missed:
        raise UserError("; ".join(missed))
    return 0


def _finished(config: Config, name: str) -> EvaluationPlan | None:
    """The evaluation's plan if it is up to date, whether it was run with conda or without."""
    for use_conda in (False, True):
        with contextlib.suppress(UserError):  # The workflow run will report the error.
            execution = Execution(use_conda=use_conda)
            target = make_plan(config, config.evaluations[name].target, execution)
            if (plan := plan_evaluation(config, name, target)).scored:
                if plan.has_outputs():
                    return plan
                plan.state.file(plan.build.score_job).unlink()  # so that a run redoes the outputs
    return None
