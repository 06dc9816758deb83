"""Hand this process over to Snakemake."""

import os
import re
import sys
from typing import NoReturn

from tensorbake.support.installation import workflow_root

SETS_CORES = re.compile(r"-[cje]|--(cores|jobs|profile|executor)\b")


def launch(words: list[str]) -> NoReturn:
    root = workflow_root()
    # With `=`, an option cannot swallow the target that follows it.
    ours = [f"--snakefile={root / 'Snakefile'}"]
    if not any(map(SETS_CORES.match, words)) and "SNAKEMAKE_PROFILE" not in os.environ:
        ours.append("--cores=all")
    if not os.path.isdir("profiles/default") and not any("--workflow-profile" in w for w in words):
        ours += _default_profile()
    words = [_bundled_profile(*pair) for pair in zip(["", *words], words, strict=False)]
    sys.stderr.flush()
    # -P: a `config` or `numpy` folder in the user's directory must not be imported.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *ours, *words])


def _default_profile() -> list[str]:
    """`profiles/default` as options, as Snakemake would otherwise announce it on every run."""
    import yaml

    keys = yaml.safe_load((workflow_root() / "profiles/default/config.yaml").read_bytes())
    keys = {key: value for key, value in keys.items() if key[0] != "_"} | {"logger": "tensorbake"}
    options = [f"--{key}" if value is True else f"--{key}={value}" for key, value in keys.items()]
    return ["--workflow-profile=none", *options]


def _bundled_profile(previous: str, word: str) -> str:
    """Let `--profile profiles/slurm` work where there is no checkout."""
    prefix = "--profile=" if word.startswith("--profile=") else ""
    name = word.removeprefix(prefix)
    is_bundled = name.startswith("profiles/") and (workflow_root() / name).is_dir()
    if (prefix or previous == "--profile") and is_bundled and not os.path.exists(name):
        return f"{prefix}{workflow_root() / name}"
    return word
