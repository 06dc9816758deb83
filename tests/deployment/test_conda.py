"""`--sdm conda`. TENSORBAKE_CONDA names a folder to keep the environments in."""

import json
import os
import sys

import pytest
from project import BIN, ROOT, Project, contents

pytestmark = pytest.mark.skipif("TENSORBAKE_CONDA" not in os.environ, reason="needs conda")


def with_conda(project, *words, **options):
    command = [BIN / "snakemake", *words, "-s", ROOT / "Snakefile", "--cores", "2"]
    conda = ["--sdm", "conda", "--conda-prefix", os.environ["TENSORBAKE_CONDA"]]
    return project.execute([*command, *conda], **options)


def test_all_five_targets_equal_those_built_without(tmp_path):
    project = Project(tmp_path)
    project.config = {}
    assert "slower path" not in with_conda(project).err
    folders = list(project.out.parent.glob("[!.]*"))
    assert len(folders) == 5
    for folder in folders:
        built, plain = contents(folder), project.clean_build(folder.name)
        versions = {"provenance.json", "checksums.xxh128"}
        assert {name for name in built | plain if built[name] != plain[name]} <= versions
    assert "Nothing to be done" in with_conda(project).text


def test_jobs_use_their_environments_libraries_and_the_resampler(project):
    """Python's own record of each import shows where every job found its modules."""
    with_conda(project, "t", "--configfile", project.save(), env={"PYTHONVERBOSE": "1"}, ok=None)
    logs = list((project.out.parent / ".tensorbake/t/run/logs").glob("*/*.log"))
    assert json.loads((project.out / "provenance.json").read_text()) and len(logs) == 8
    for log in logs:
        text = log.read_text()
        assert sys.prefix not in text and os.environ["TENSORBAKE_CONDA"] in text
        assert "tensorbake.native.calls" in text or log.parent.name != "pixels"
