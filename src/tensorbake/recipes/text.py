"""Write steps as YAML, one to a line, ready to paste under `recipes:`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import yaml


def recipe_yaml(steps: Sequence[Mapping[str, Any]]) -> str:
    return "".join(f"- {step_yaml(step)}\n" for step in steps)


def step_yaml(step: Mapping[str, Any]) -> str:
    [(name, keys)] = step.items()
    text = yaml.safe_dump(_tidy(keys), default_flow_style=True, sort_keys=False, width=sys.maxsize)
    return f"{name}: {text.strip()}"


def _tidy(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_tidy(item) for item in value]
    if isinstance(value, float) and value.is_integer() and repr(value) != "-0.0":
        return int(value)
    return value
