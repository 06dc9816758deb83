"""Say what is stale and why, and how much disk it needs. Changes no output."""

import argparse
import json
from typing import Any

from tensorbake.builder.origin import DemoOverReal
from tensorbake.builder.plan.disk import check_fit, needed
from tensorbake.builder.plan.explain import demo_note, explain, reasons
from tensorbake.builder.plan.planner import Execution, Plan, make_plan
from tensorbake.cli._settings import add_config_options, read_config
from tensorbake.config.loading import check_goal
from tensorbake.config.model import Config
from tensorbake.evaluation.plan import EvaluationPlan, plan_evaluation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help="targets or evaluations (default: all)"
    )
    add_config_options(parser)
    parser.add_argument("--sdm", choices=["conda"], help="plan a run with conda environments")
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")


def run(arguments: argparse.Namespace) -> int:
    return show_plan(read_config(arguments), arguments.targets, bool(arguments.sdm), arguments.json)


def show_plan(config: Config, names: list[str], use_conda: bool, as_json: bool = False) -> int:
    plans, refused = [], {}
    for name in names:
        check_goal(config, name)
    wanted = {name: one for name, one in config.evaluations.items() if name in names or not names}
    targets = [name for name in names or config.targets if name in config.targets]
    for name in dict.fromkeys([*targets, *(one.target for one in wanted.values())]):
        try:
            plans.append(make_plan(config, name, Execution(use_conda=use_conda)))
        except DemoOverReal as reason:
            refused[name] = str(reason)
    by_name = {plan.build.name: plan for plan in plans}
    evaluations = {
        name: plan_evaluation(config, name, by_name[one.target])
        for name, one in wanted.items()
        if one.target in by_name
    }
    if as_json:
        facts = {name: _facts(plan) for name, plan in by_name.items()}
        facts |= {name: {"status": "refused", "reasons": [why]} for name, why in refused.items()}
        others = {name: _evaluation_facts(plan) for name, plan in evaluations.items()}
        print(
            json.dumps({"targets": facts} | ({"evaluations": others} if others else {}), indent=2)
        )
    else:
        _print(plans, refused, bool(names))
        for name, evaluation in evaluations.items():
            print(
                name, *(f"  {line}" for line in evaluation.notes + evaluation.explain()), sep="\n"
            )
    if config.check_disk:
        check_fit(plans)
    return 0


def _print(plans: list[Plan], refused: dict[str, str], were_named: bool) -> None:
    brief = [plan for plan in plans if plan.resolved.is_demo and not were_named]
    for plan in plans:
        if not any(plan is demo for demo in brief):
            lines = (
                [demo_note([plan])] * plan.resolved.is_demo + plan.resolved.notes + explain(plan)
            )
            print(plan.build.name, *(f"  {line}" for line in lines), sep="\n")
    for name, why in refused.items():
        print(f"{name}\n  a run would be refused: {why}")
    if brief:
        print(f"{', '.join(plan.build.name for plan in brief)}: {demo_note(brief)}")


def _evaluation_facts(plan: EvaluationPlan) -> dict[str, Any]:
    return {
        "status": "up to date" if plan.scored else "stale",
        "reasons": [] if plan.scored else [plan.reason],
        "folder": plan.build.folder,
        "files_to_run": plan.to_infer if plan.build.shards and not plan.scored else 0,
    }


def _facts(plan: Plan) -> dict[str, Any]:
    build, need, upload = plan.build, needed(plan), plan.upload
    return {
        "status": "stale" if plan.has_work else "up to date",
        "reasons": reasons(plan) if plan.stale else list(filter(None, [upload and upload.reason])),
        "demo": plan.resolved.is_demo,
        "folder": build.folder.shown,
        "samples": sum(build.counts.values()),
        "splits": build.counts,
        "tensors": list(build.tensors),
        "samples_to_read": sum(plan.to_decode.values()),
        "samples_to_check": sum(plan.to_emit.values()),
        "jobs": len(plan.stale) + bool(upload and upload.reason),
        "output_bytes": need.outputs,
        "cache_bytes": need.cache,
        "notes": plan.resolved.notes,
    }
