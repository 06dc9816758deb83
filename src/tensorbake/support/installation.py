"""Where the workflow's files lie, in a checkout or in an installed wheel."""

import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path

from tensorbake.support.files import write_atomically

PACKAGE = Path(__file__).resolve().parents[1]
FINDER = """\
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None, folders={!a}):
        if name in folders:
            return importlib.machinery.PathFinder.find_spec(name, [folders[name]])
sys.meta_path.insert(0, Finder)
"""


def workflow_root() -> Path:
    """The folder that holds the Snakefile, `config/`, `envs/`, `examples/` and `profiles/`."""
    bundle = PACKAGE / "bundle"
    return bundle if bundle.is_dir() else PACKAGE.parents[1]


def environment_file(name: str) -> Path:
    return workflow_root() / "envs" / f"{name}.yaml"


def expose_packages(folder: Path, plugins: Iterable[str] = ()) -> None:
    """Write a `sitecustomize.py` that lets another Python import just tensorbake and `plugins`.

    That Python needs `folder` on its PYTHONPATH. Symbolic links in `folder` would also work, but a
    tool that follows links would then reach into the installation.
    """
    folders = {}
    for name in {reference.partition(":")[0].partition(".")[0] for reference in plugins}:
        spec = importlib.util.find_spec(name)
        if spec and (path := [*(spec.submodule_search_locations or ()), spec.origin][0]):
            folders[name] = os.path.dirname(path)
    folders[PACKAGE.name] = str(PACKAGE.parent)
    write_atomically(folder / "sitecustomize.py", FINDER.format(folders).encode())
