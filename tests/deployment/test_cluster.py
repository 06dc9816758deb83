"""Builds through cluster executors equal local ones."""

import importlib.util
import os
import subprocess
import time

import pytest
from project import ROOT, contents, small_recipe

from tensorbake.driver.job_status import job_status

needs_slurm = pytest.mark.skipif(
    "TENSORBAKE_SLURM" not in os.environ, reason="needs tools/local_slurm.sh start"
)

# Stands in for qsub: it notes what was asked for, and makes the first job fail.
SUBMIT = """#!/bin/bash
echo "$1 $2" >> submitted.txt
echo $$
if mkdir failed-once; then
    sed -i 's/^cd .* && exit 0 ||/false ||/; s/^cd /false \\&\\& cd /' "$3"
fi
bash "$3" >> jobs.log 2>&1 < /dev/null &
"""


@pytest.mark.skipif(
    not importlib.util.find_spec("snakemake_executor_plugin_cluster_generic"),
    reason="needs the `cluster` extra",
)
def test_the_generic_profile_groups_shards_and_retries_with_more_memory(project):
    submit = project.folder / "submit"
    submit.write_text(SUBMIT)
    submit.chmod(0o755)
    # Listing the dataset in a job would fail it.
    (project.folder / "sitecustomize.py").write_text(
        "import sys\nif 'remote' in sys.orig_argv:\n"
        "    import tensorbake.datasets.folder as f; f.Dataset.list_samples = None\n"
    )
    project.set(shard_size=8).snakemake(
        *("t", "--profile", ROOT / "profiles/generic", "--seconds-between-status-checks", "1"),
        *("--cluster-generic-submit-cmd", "./submit {threads} {resources.mem_mb}"),
        env={"PYTHONPATH": str(project.folder), "CI": "true"},
    )
    assert contents(project.out) == project.clean_build()
    memory = sorted(int(line.split()[1]) for line in (project.folder / "submitted.txt").open())
    assert memory == [memory[0], memory[0], 2 * memory[0]]


# Stands in for PBS, and kills the first job as a scheduler would: with no last word.
QSUB = """#!/bin/bash
if mkdir killed-once 2> /dev/null; then
    echo 137 > $$.exit
else
    (bash "${@: -1}"; echo $? > $$.exit) >> jobs.log 2>&1 < /dev/null &
fi
echo $$.server
"""
QSTAT = """#!/bin/bash
job=${@: -1}
if code=$(cat "${job%.server}.exit" 2> /dev/null) && [ -n "$code" ]; then
    printf '    job_state = F\\n    Exit_status = %s\\n' "$code"
else
    echo '    job_state = R'
fi
"""


def install(folder, **scripts):
    for name, text in scripts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def test_the_generic_profile_notices_a_job_that_the_scheduler_kills(project):
    project.set(shard_size=10).snakemake(
        *("t", "--profile", ROOT / "profiles/generic", "--seconds-between-status-checks", "1"),
        env={"PATH": install(project.folder, qsub=QSUB, qstat=QSTAT), "CI": "true"},
    )
    assert sorted(path.read_text() for path in project.folder.glob("*.exit")) == ["0\n", "137\n"]
    assert contents(project.out) == project.clean_build()


OWN_CODE = """
def gain(): return int(open("gain.txt").read())
def samples(path, split): return [{"image": one, "label": gain()} for one in path.glob("*/*")]
def size(height, width): return gain(), 5
def mark(image, sample): return image | sample["label"]
def name(fields): return fields["stem"] * gain()
def write(rows, folder): (folder / "count").write_text(str(len(rows) * gain()))
"""


def test_the_users_functions_work_on_a_cluster(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "killed-once").mkdir()
    (project.folder / "own.py").write_text(OWN_CODE)
    decode, *_, tensor = small_recipe()
    resize = {"resize": {"size": "own.py:size", "filter": "pillow-box"}}
    mark = {"python": {"function": "own.py:mark", "with_sample": True}}
    project.set(
        shard_size=10, datasets={"pictures": {"kind": "python", "function": "own.py:samples"}}
    )
    project.target(recipe=[decode, resize, mark, tensor], naming={"function": "own.py:name"})
    for gain in "23":
        (project.folder / "gain.txt").write_text(gain)
        project.target(lists=[{"function": "own.py:write"}]).snakemake(
            *("t", "--profile", ROOT / "profiles/generic", "--seconds-between-status-checks", "1"),
            env={"PATH": install(project.folder, qsub=QSUB, qstat=QSTAT), "CI": "true"},
        )
        assert contents(project.out) == project.clean_build()
        assert (project.out / "count").read_text() == f"{gain}0"


@pytest.mark.parametrize(
    ("program", "answer", "status"),
    [
        ("qstat", "    job_state = Q", "running"),
        ("qstat", "    job_state = F\n    Exit_status = -29", "failed"),
        ("qstat", "    job_state = F", "failed"),
        ("qstat", "<job_state>C</job_state><exit_status>0</exit_status>", "success"),
        ("qstat", "qstat: Unknown Job Id 12.server", "success"),
        ("qstat", "qstat: cannot connect to server", "running"),
        ("qstat", "job_number: 12", "running"),
        ("qstat", "job_number: 12\nerror reason 1: no such folder", "failed"),
        ("bjobs", "PEND", "running"),
        ("bjobs", "EXIT", "failed"),
        ("bjobs", "DONE", "success"),
    ],
)
def test_the_status_command(tmp_path, monkeypatch, program, answer, status):
    monkeypatch.setenv("PATH", install(tmp_path, **{program: f"#!/bin/sh\necho '{answer}'"}))
    assert job_status("Job <12> is submitted" if program == "bjobs" else "12.server") == status


def slurm(*words):
    return [
        *("t", "--profile", ROOT / "profiles/slurm", "--slurm-status-command", "squeue"),
        *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"),
        *words,
    ]


@needs_slurm
def test_slurm_with_a_job_cancelled_midway(project):
    project.add_pictures(4000).set(shard_size=2000)
    project.target(recipe=small_recipe(side=600), batch_size=50)
    process = project.start(*slurm("--retries", "0"))
    while not any((project.folder / ".cache").glob("*/pixels*/*/*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    running = subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i %Z"], text=True)
    ours = [line.split()[0] for line in running.splitlines() if str(project.folder) in line]
    subprocess.run(["scancel", *ours], check=True)
    process.communicate()
    assert process.returncode != 0 and not (project.out / "provenance.json").exists()

    assert 0 < project.snakemake(*slurm()).decoded < 4000
    assert contents(project.out) == project.clean_build()
    assert "Nothing to be done" in project.snakemake(*slurm()).text
    project.set(recipes={"small": small_recipe(mean=0.1)}).target(recipe="small")
    project.snakemake(*slurm())
    assert contents(project.out) == project.clean_build()


@needs_slurm
def test_slurm_runs_the_users_function_and_its_edits(project):
    decode, *_ = small_recipe()
    project.target(recipe=[decode, {"python": {"function": "mine.py:corner"}}], naming="stem")
    for side in (4, 5):
        code = f"def corner(image):\n    return image[:{side}, :{side}]\n"
        (project.folder / "mine.py").write_text(code)
        project.snakemake(*slurm())
        assert [file.stat().st_size for file in project.out.glob("bin/*")] == [3 * side**2] * 10
