"""Builds through cluster executors equal local ones."""

import importlib.util
import os
import signal
import subprocess
import time
from unittest.mock import Mock

import pytest
from project import ROOT, contents, small_recipe
from snakemake.settings.types import StorageSettings

from tensorbake.driver.engine import Engine
from tensorbake.driver.job_status import cancel_command, job_status
from tensorbake.errors import UserError

# Stands in for qsub: it notes what was asked for, and makes the first job fail.
SUBMIT = """#!/bin/bash
echo "$1 $2" >> submitted.txt
echo $$
if mkdir failed-once; then
    sed -i 's/^cd .* && exit 0 ||/false ||/; s/^cd /false \\&\\& cd /' "$3"
fi
bash "$3" >> jobs.log 2>&1 < /dev/null &
"""


@pytest.mark.slow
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
        "    import tensorbake.datasets.folder as f; f.DATASET.list_samples = None\n"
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("program", "submitted"),
    [
        ("bkill", "Job <{}> is submitted to queue <normal>."),
        ("bkill", "{}"),
        ("qdel", 'Your job {} ("snakejob") has been submitted'),
    ],
)
def test_the_cancel_command_gives_the_scheduler_bare_ids(tmp_path, program, submitted):
    path = install(tmp_path, **{program: f'#!/bin/sh\necho {program} "$@"'})
    command = [cancel_command(), submitted.format(12), submitted.format(345)]
    said = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
    assert said == f"{program} 12 345\n"


@pytest.mark.slow
def test_ctrl_c_cancels_the_jobs_under_lsf(project, monkeypatch):
    scripts = {
        "bsub": "#!/bin/sh\necho 'Job <77> is submitted to queue <normal>.'",
        "bjobs": "#!/bin/sh\ntouch asked; echo PEND",
        "bkill": '#!/bin/sh\necho "$@" > killed',
    }
    monkeypatch.setenv("PATH", install(project.folder, **scripts))
    monkeypatch.setenv("CI", "true")  # Snakemake then asks for the first status at once.
    process = project.set(shard_size=10).start(
        *("t", "--profile", ROOT / "profiles/generic", "--cluster-generic-submit-cmd", "bsub"),
        *("--seconds-between-status-checks", "1"),
    )
    while not (project.folder / "asked").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1]
    assert (project.folder / "killed").read_text() == "77\n"


@pytest.mark.slow
def test_a_mode_without_shared_files_is_refused(project):
    run = project.tensorbake("run", "t", "--shared-fs-usage", "none", ok=False)
    assert "set a dataset's `path` and a target's `upload` to URLs" in run.err


@pytest.mark.parametrize(
    "settings", [{"shared_fs_usage": frozenset()}, {"default_storage_provider": "s3"}]
)
def test_the_workflow_refuses_such_a_mode_too(settings):
    workflow = Mock(storage_settings=StorageSettings(**settings))
    with pytest.raises(UserError, match="need a shared file system"):
        Engine(workflow).require_shared_files()
