"""Stand in for one of five common scripts, with its flags and its files.

Options that the script does not have go on to Snakemake, such as --cores N or -n.
"""

import argparse
import json
import os
from pathlib import Path

from tensorbake.builder.state import STATE_FOLDER
from tensorbake.cli._launch import launch
from tensorbake.compat import Translation
from tensorbake.support.digests import digest
from tensorbake.support.files import write_atomically
from tensorbake.support.plugins import load_plugins


def configure(parser: argparse.ArgumentParser) -> None:
    scripts = parser.add_subparsers(metavar="SCRIPT", required=True, dest="script")
    for name, module in load_plugins("tensorbake.compat").items():
        script = scripts.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(script)
        script.set_defaults(translate=module.translate)
    parser.set_defaults(passed_on=[])


def run(arguments: argparse.Namespace) -> int:
    translation: Translation = arguments.translate(arguments)
    routes = {name: os.path.realpath(path) for name, path in translation.routes.items()}
    # Bookkeeping lies beside the outputs, so a run from another folder knows which files are ours.
    first = Path(next(iter(routes.values())))
    home = first if first.is_dir() and not os.access(first.parent, os.W_OK) else first.parent
    target = f"{arguments.script}-{digest(os.fsencode(os.path.relpath(first, home)))[:8]}"
    settings = {
        "output_dir": str(home),
        "datasets": {"source": translation.dataset} if translation.dataset else {},
        "targets": {target: translation.target | {"routes": routes}},
    }
    path = home / STATE_FOLDER / f"{target}.json"
    write_atomically(path, json.dumps(settings, ensure_ascii=False).encode(errors="replace"))
    launch([target, *arguments.passed_on, "--configfiles", str(path)])
