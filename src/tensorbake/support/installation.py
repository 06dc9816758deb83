"""Where the workflow's files lie, in a checkout or in an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def workflow_root() -> Path:
    """The folder that holds the Snakefile, `config/`, `envs/` and `profiles/`."""
    bundle = PACKAGE / "bundle"
    return bundle if bundle.is_dir() else PACKAGE.parents[1]


def environment_file(name: str) -> Path:
    return workflow_root() / "envs" / f"{name}.yaml"
