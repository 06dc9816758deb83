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
    words = [_bundled_profile(*pair) for pair in zip(["", *words], words, strict=False)]
    sys.stderr.flush()
    # -P: a `config` or `numpy` folder in the user's directory must not be imported.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *ours, *words])


def _bundled_profile(previous: str, word: str) -> str:
    """Let `--profile profiles/slurm` work where there is no checkout."""
    prefix = "--profile=" if word.startswith("--profile=") else ""
    name = word.removeprefix(prefix)
    is_bundled = name.startswith("profiles/") and (workflow_root() / name).is_dir()
    if (prefix or previous == "--profile") and is_bundled and not os.path.exists(name):
        return f"{prefix}{workflow_root() / name}"
    return word
