"""Try the usual variations of an evaluation's recipe, and rank them: is it the preprocessing?

Each changes one thing: the filter, the decoder, the order of the channels, the normalisation, or
the crop. The model's outputs stay in the cache, and the tensors are deleted.
"""

import argparse
import contextlib
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tensorbake.builder.locks import lock_target
from tensorbake.builder.plan.resolve import resolve
from tensorbake.builder.state import STATE_FOLDER, State
from tensorbake.cli._comparing import add_options, present, refuse_stray_names, run_workflow
from tensorbake.cli._settings import overrides, read_config
from tensorbake.config.evaluations import TASKS
from tensorbake.config.loading import find_evaluation, recipe_steps
from tensorbake.config.model import Config, Steps
from tensorbake.config.reading import merge
from tensorbake.errors import UserError
from tensorbake.evaluation.records import EvaluationState
from tensorbake.evaluation.variations import variations
from tensorbake.support.wording import counted

SAMPLES = 500
PREFIX = "sweep."  # of its targets and evaluations
FOR_OTHER_READERS = ("lists", "meta", "aipp", "list_functions", "routes", "upload")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="EVALUATION")
    parser.add_argument(
        "--samples",
        type=int,
        default=SAMPLES,
        metavar="N",
        help=f"the most samples to use (default: {SAMPLES})",
    )
    add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.evaluation.comparison import Comparison
    from tensorbake.evaluation.finished import open_entry

    refuse_stray_names(arguments)
    settings, config, name = overrides(arguments), read_config(arguments), arguments.name
    evaluation, recipes = find_evaluation(config, name), _recipes(config, name)
    target, samples = _small_target(config, evaluation.target, arguments.samples)
    print(
        f"{name}: trying {counted(len(recipes) - 1, 'variation')} on {counted(samples, 'sample')}",
        file=sys.stderr,
    )
    with _empty_folder(State.of_target(config.output_dir, name)) as folder:
        names = {f"{PREFIX}{number}": title for number, title in enumerate(recipes)}
        keys = msgspec.to_builtins(evaluation) | {"require": None}
        added = {
            "output_dir": str(folder),
            "targets": {f"{n}.t": target | {"recipe": recipes[t]} for n, t in names.items()},
            "evaluations": {own: keys | {"target": f"{own}.t"} for own in names},
        }
        log: list[str] = []

        def show(line: str) -> None:
            log.append(line)
            if re.match(r"[\d,]+/[\d,]+ images", line):
                sys.stderr.write(line)

        run_workflow(names, merge(settings, added), ["--keep-going", *arguments.passed_on], show)
        errors = "".join(log).partition("error: ")[2].strip() or "".join(log[-20:]).strip()
        entries, failed = [], []
        for own, title in names.items():
            state = EvaluationState(Path(folder, STATE_FOLDER, own))
            if state.scores.exists():
                entries.append(open_entry(state)._replace(name=title))
            elif not entries:
                raise UserError(errors.partition("\nerror: ")[0].replace(own, name))
            else:
                failed.append(title)
        comparison = Comparison(entries)
        if failed:
            comparison.notes.append(f"these variations failed: {'; '.join(failed)}\n{errors}")
        for row in comparison.rows:
            row["recipe"] = recipes[row["name"]]
        first, *others = comparison.rows
        present(comparison, [first, *sorted(others, key=lambda row: -row["score"])], arguments)
    return 0


@contextlib.contextmanager
def _empty_folder(state: State) -> Iterator[Path]:
    """A folder for the sweep, with a fixed name so that the next sweep clears a killed one's."""
    lock_target(state)
    shutil.rmtree(folder := state.root / "sweep", ignore_errors=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _recipes(config: Config, name: str) -> dict[str, Steps]:
    evaluation = config.evaluations[name]
    target = config.targets[evaluation.target]
    if evaluation.runner.outputs:
        raise UserError(f"{name}: a sweep runs the model on new inputs, which `outputs` cannot do")
    if not TASKS[evaluation.task].fields:
        raise UserError(f"{name}: `task: {evaluation.task}` has no score to rank variations by")
    if target.recipe is None:
        raise UserError(f"{name}: its target has no `recipe` to vary")
    steps = recipe_steps(config, target.recipe, name)
    # Vary the geometry only if nothing must stay aligned: another image tensor, or the true boxes.
    is_alone = all(tensor.derive for tensor in target.tensors.values())
    found = variations(steps, is_alone, is_alone and evaluation.task != "detection")
    if not found:
        raise UserError(f"{name}: its recipe has no built-in step to vary")
    return {name: steps, **found}


def _small_target(config: Config, name: str, most: int) -> tuple[dict[str, Any], int]:
    """The target's keys, with a subset of at most `most` samples, and its sample count."""
    if most < 1:
        raise UserError("--samples: expected a number above 0")
    keys = msgspec.to_builtins(config.targets[name])
    keys |= keys.pop("format_keys", {})
    keys = {key: value for key, value in keys.items() if key not in FOR_OTHER_READERS}
    count, subset = sum(map(len, resolve(config, name).splits.values())), keys.get("subset", {})
    if count <= most or "list" in subset:
        return keys, count
    if "fraction" in subset:
        subset["fraction"] *= most / count
    else:
        subset["first" if "first" in subset else "count"] = most
    return keys | {"subset": subset}, most
