"""Build a target through the workflow, from Python."""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorbake.api.reading import BuiltTarget
from tensorbake.errors import UserError, os_errors_as_user_errors
from tensorbake.support.files import AnyPath


@os_errors_as_user_errors()
def build_target(
    name: str, config: AnyPath | Mapping[str, Any], directory: AnyPath = "."
) -> BuiltTarget:
    """Bring a target up to date on all cores, and open it. Raises UserError if the build fails.

    `config` is a dict or a file, merged over the defaults. Its relative paths start at `directory`.
    The run's warnings are issued as Python warnings.
    """
    from tensorbake.config.loading import find_target, load_config
    from tensorbake.config.reading import read_config_file

    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(config, Mapping):
            file = Path(scratch, "config.yaml")
            file.write_text(_as_yaml(config), encoding="utf-8")
        else:
            file = Path(config) if os.path.exists(config) else Path(directory, config)
        if not file.is_file():
            raise UserError(f"{config}: no such file")
        loaded = load_config(read_config_file(file))
        find_target(loaded, name)
        os.makedirs(directory, exist_ok=True)
        command = [sys.executable, "-P", "-m", "tensorbake", "run", name]
        command.append(f"--configfile={file.absolute()}")
        done = subprocess.run(command, cwd=directory, capture_output=True, errors="replace")
    if done.returncode:
        _, is_explained, cause = f"\n{done.stderr}".partition("\nerror: ")
        raise UserError((cause if is_explained else done.stderr).strip())
    for line in done.stderr.splitlines():
        if line.startswith(f"{name}: warning: ") or "using generated demo data" in line:
            warnings.warn(line.replace(" warning:", "", 1), stacklevel=3)
    return BuiltTarget(Path(directory, loaded.output_dir, name))


def _as_yaml(config: Mapping[str, Any]) -> str:
    import msgspec
    import yaml

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):  # numpy's arrays and numbers
            return value.tolist()
        raise UserError(f"a config holds only plain values, not a `{type(value).__name__}`")

    return yaml.safe_dump(msgspec.to_builtins(dict(config), enc_hook=plain), sort_keys=False)
