"""Built-in recipes. Each YAML file here is one, and its opening comment describes it."""

from pathlib import Path
from typing import Any

from tensorbake.errors import UserError, suggest

FOLDER = Path(__file__).parent


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def preset_text(name: str) -> str:
    if name not in preset_names():
        raise UserError(f"unknown recipe `{name}`. {suggest(name, preset_names())}")
    return (FOLDER / f"{name}.yaml").read_text(encoding="utf-8")


def preset_steps(name: str) -> list[dict[str, Any]]:
    import yaml

    steps: list[dict[str, Any]] = yaml.safe_load(preset_text(name))
    return steps
