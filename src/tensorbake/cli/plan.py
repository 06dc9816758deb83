"""Say what is stale and why, and how much disk it needs. Changes no output."""

import argparse

from tensorbake.builder.plan.disk import check_fit
from tensorbake.builder.plan.explain import explain, opening_remarks
from tensorbake.builder.plan.staleness import make_plan
from tensorbake.cli._settings import add_config_options, read_config


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: all")
    add_config_options(parser)
    parser.add_argument("--sdm", choices=["conda"], help="plan a run with conda environments")


def run(arguments: argparse.Namespace) -> int:
    config = read_config(arguments)
    plans = []
    for name in arguments.targets or config.targets:
        plans.append(plan := make_plan(config, name, arguments.sdm == "conda"))
        print(name, *(f"  {line}" for line in opening_remarks(plan) + explain(plan)), sep="\n")
    if config.check_disk:
        check_fit(plans)
    return 0
