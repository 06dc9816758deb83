"""tensorbake outside its checkout, and inside another workflow."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from project import BIN, ROOT, Project, contents

from tensorbake.support.installation import PACKAGE, expose_packages


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy, as building leaves files behind."""
    copy = tmp_path_factory.mktemp("source") / "tensorbake"
    litter = [".*", "*.so", "*.egg-info", "__pycache__", "results", "build", "dist"]
    return shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(*litter))


def environment_without_tensorbake(folder):
    """A new environment that borrows this one's dependencies, but not its editable install."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"


def install(folder, requirement, **environment):
    python = environment_without_tensorbake(folder / "venv")
    command = [python, "-m", "pip", "install", "--no-deps", "--ignore-installed", requirement]
    run(*command, "--no-build-isolation", env=os.environ | environment)
    where = run(python, "-P", "-c", "import tensorbake; print(tensorbake.__file__)")
    assert Path(where.strip()).is_relative_to(folder)
    return python.parent


def build_demo(folder, requirement, **environment):
    programs = install(folder, requirement, **environment)
    empty = Project(folder / "empty")
    said = empty.execute([programs / "tensorbake", "run", "imagenet_val_bin"]).err
    built = contents(empty.folder / "results/imagenet_val_bin")
    assert built == empty.clean_build("imagenet_val_bin")
    return said


@pytest.fixture(scope="module")
def distributions(checkout, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, checkout)
    return folder


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist(distributions, tmp_path):
    (wheel,) = distributions.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {
        f"tensorbake/bundle/{n}" for n in ("envs/core.yaml", "profiles/slurm/config.yaml")
    } < set(names)
    programs = install(tmp_path, wheel)
    path = {"PATH": f"{programs}:{os.environ['PATH']}"}
    run(ROOT / "tools/check_installation.sh", env=os.environ | path)


@pytest.mark.slow
def test_an_sdist_without_a_compiler(distributions, tmp_path):
    (sdist,) = distributions.glob("*.tar.gz")
    assert "slower path" in build_demo(tmp_path, sdist, CC="/bin/false", PIP_NO_CACHE_DIR="1")


@pytest.mark.slow
def test_a_git_url(checkout, tmp_path):
    repository = shutil.copytree(checkout, tmp_path / "repository")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run(*git, *words)
    assert "slower path" not in build_demo(tmp_path, f"git+{repository.as_uri()}")


@pytest.mark.slow
def test_with_snakemake_alone_the_missing_command_is_named(project, tmp_path):
    python = environment_without_tensorbake(tmp_path / "venv")
    said = project.execute([python, "-m", "snakemake", *project.command()[1:]], ok=False).err
    assert f"{python} -m pip install -e {ROOT}" in said


OUTER = """
configfile: "tensorbake.yaml"

module tensorbake:
    snakefile: SNAKEFILE
    config: config

use rule * from tensorbake as bake_*

rule count:
    input: rules.bake_t.input
    output: "count.txt"
    shell: "ls results/t/bin | wc -l > {output}"
"""


@pytest.mark.slow
def test_as_a_module_of_another_workflow(project):
    (project.folder / "Snakefile").write_text(
        OUTER.replace("SNAKEFILE", repr(str(ROOT / "Snakefile")))
    )
    project.save()
    command = [BIN / "snakemake", "count", "--cores", "2"]
    assert project.execute(command).decoded == 10
    assert (project.folder / "count.txt").read_text().strip() == "10"
    assert contents(project.out) == project.clean_build()
    assert "Nothing to be done" in project.execute(command).text
    project.pictures[0].unlink()
    project.execute(command)
    assert (project.folder / "count.txt").read_text().strip() == "9"


def test_a_conda_job_finds_the_package_and_its_plugins_and_nothing_beside_them(tmp_path):
    expose_packages(tmp_path / "library", ["yaml:load"])
    venv.create(tmp_path / "bare")
    program = (
        "import importlib.util as u, yaml, tensorbake as t; print(t.__file__, u.find_spec('numpy'))"
    )
    command, found = (
        [tmp_path / "bare/bin/python", "-c", program],
        {"PYTHONPATH": tmp_path / "library"},
    )
    said = subprocess.check_output(command, env=found, cwd=tmp_path, text=True)
    assert said == f"{PACKAGE / '__init__.py'} None\n"
