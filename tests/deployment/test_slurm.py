"""Builds on the three nodes of `tools/local_slurm.sh`, with their mounts, clocks and failures."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from project import ROOT, Project, contents, small_recipe
from scoring import save_linear_model

pytestmark = pytest.mark.skipif(
    "TENSORBAKE_SLURM" not in os.environ, reason="needs tools/local_slurm.sh start"
)

CLUSTER = ROOT / "tools/local_slurm.sh"
NODES = ("node1", "node2", "node3")
PROFILE = (
    *("--profile", ROOT / "profiles/slurm", "--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"),
)
DEFAULTS = {
    "imagenet_val_bin": "imagenet",
    "imagenet_convnet": "imagenet",
    "coco_val_bin": "coco",
    "mmocr_test_bin": "ocr",
    "arrays_ofrecord": "arrays",
}
SECONDS_OF_CACHING = 7  # The kernel's 3, after those of sshfs.
# It holds each job in the middle of its shard, until the test has done its harm.
HOLD = """
import os, time
def hold(image):
    while image.sum() % 16 == 0 and os.system("test -e {folder}/go"):
        os.system(f"echo $SLURM_JOB_ID $SLURMD_NODENAME > {folder}/held")
        time.sleep(0.5)
    return image
"""


class OnCluster(Project):
    def on(self, node, *words):
        return [CLUSTER, "on", node, *self.command(*words)]

    def assert_nothing_to_do(self, *goals):
        time.sleep(SECONDS_OF_CACHING)
        for node in NODES:
            run = self.execute(self.on(node, *goals, *PROFILE))
            assert "Nothing to be done" in run.text, (node, run.text)
        assert not list(self.folder.glob("results/.tensorbake/*/displaced"))


@pytest.fixture
def shared_project():
    folder = tempfile.mkdtemp(dir="/var/tmp/tensorbake-slurm/shared")
    yield OnCluster(Path(folder))
    slurm("scancel", "--user=root")


def slurm(*words):
    return subprocess.check_output(list(map(str, words)), text=True)


@pytest.mark.parametrize("submitter", ["node1", "node2"])
def test_the_default_targets_and_an_evaluation(shared_project, tmp_path, submitter):
    project, local = shared_project, Project(tmp_path)
    local.config = {"shard_size": 128}
    for target, dataset in DEFAULTS.items():  # The demo's archives serve as real ones.
        local.bake(target)
        made = tmp_path / "results/.tensorbake" / target / "demo-data"
        shutil.copytree(made, project.folder / "data" / dataset, dirs_exist_ok=True)
    local.set(**{name: str(project.folder / "data" / name) for name in DEFAULTS.values()})
    model = project.folder / "model.onnx"
    save_linear_model(model, np.random.default_rng(0).normal(size=(3, 1000)), side=224)
    local.set(evaluations={"e": {"target": "imagenet_val_bin", "runner": {"onnx": str(model)}}})
    local.snakemake("all")

    project.config = local.config
    project.execute(project.on(submitter, "all", *PROFILE))
    for target in DEFAULTS:
        assert contents(project.out.parent / target) == contents(local.out.parent / target)
    for name in ("score.json", "samples.jsonl"):
        ours, theirs = (one.out.parent / "e" / name for one in (project, local))
        assert ours.read_bytes() == theirs.read_bytes()
    assert json.loads(ours.read_bytes().splitlines()[0])
    slurm(CLUSTER, "kill", "node2"), slurm(CLUSTER, "boot", "node2")
    project.assert_nothing_to_do("all")


def lose_the_node(job, node, run):
    slurm(CLUSTER, "kill", node)
    while job in slurm("squeue", "--noheader", "--states=R", "--format=%i").split():
        time.sleep(1)
    slurm(CLUSTER, "boot", node)


def preempt(job, node, run):
    slurm("sbatch", "-p", "urgent", "-w", node, "-c", 4, "-W", "-o", os.devnull, "--wrap", "true")


def run_out_of_time(job, node, run):
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now")
    while "TIMEOUT" not in slurm("scontrol", "show", "job", job):
        time.sleep(1)


def kill_the_submitter(job, node, run):
    os.killpg(run.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("harm", "partition"),
    [
        (lose_the_node, "main"),
        (preempt, "main"),
        (preempt, "spare"),
        (run_out_of_time, "main"),
        (kill_the_submitter, "main"),
    ],
)
def test_a_failure_in_the_middle(shared_project, tmp_path, monkeypatch, harm, partition):
    project = shared_project.add_pictures(300).set(shard_size=100)
    monkeypatch.chdir(project.folder)
    (project.folder / "hold.py").write_text(HOLD.format(folder=tmp_path))
    decode, *rest = small_recipe()
    project.target(recipe=[decode, {"python": {"function": "hold.py:hold"}}, *rest], naming="stem")
    words = ("t", *PROFILE, "--default-resources", f"slurm_partition={partition}")
    # Here the submitter is the file server itself.
    run, held = project.start(*words), tmp_path / "held"
    while not (held.exists() and (victim := held.read_text().split())):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.2)
    harm(*victim, run)
    if harm is kill_the_submitter:  # Its jobs live on, and would write other bytes.
        run.wait()
        project.config["targets"]["t"]["recipe"][-2]["normalize"]["mean"][0] = 0.1
        run = project.start(*words)
        time.sleep(5)
    (tmp_path / "go").touch()
    said = run.communicate(timeout=600)[1]
    assert run.returncode == 0, said
    while slurm("squeue", "--noheader"):
        time.sleep(1)
    assert contents(project.out) == project.clean_build()
    project.assert_nothing_to_do("t")
