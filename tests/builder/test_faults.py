"""Kills, a full disk, damage, rival runs and bad inputs."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from project import Project, contents, draw, identities, small_recipe, small_tensor

import tensorbake
from tensorbake.builder.jobs.decode_shard import decode_shard
from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.plan.staging import stage
from tensorbake.errors import UserError

HUGE = [*small_recipe(side=9000)[:2], *small_recipe()[3:]]
KILLS = int(os.environ.get("TENSORBAKE_KILLS", 3))


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def wait_for_jobs(project, process, stage="pixels"):
    logs = project.out.parent / ".tensorbake/t/run/logs" / stage
    wait_until(lambda: any(logs.glob("*.log")), process)


def workers_of(process):
    found = subprocess.run(
        ["pgrep", "-g", str(process.pid), "-f", "workflow/scripts/"], capture_output=True
    )
    return [int(word) for word in found.stdout.split()]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_a_random_moment(project, seed):
    """On a first build or over an older one; of the driver alone, or of all its processes."""
    chance = random.Random(seed)
    project.add_pictures(300).set(shard_size=100).target(batch_size=2)
    old = contents(project.bake(cache_dir=str(project.folder / ".cache/tensorbake")))
    project.set(recipes={"small": small_recipe(side=18)}).target(batch_size=3)
    new = project.clean_build()
    if seed % 3 == 2:
        shutil.rmtree(project.out.parent)
    process = project.start()
    state = project.out.parent / ".tensorbake/t"
    landmarks = ["driver.lock", "run/logs/pixels/*", "run/logs/receipts/*", "journals/*"]
    landmark = [*landmarks, "run/logs/published/*"][(seed + 3) % 5]
    wait_until(lambda: any(state.glob(landmark)), process)
    time.sleep(chance.uniform(0, 0.3))
    with contextlib.suppress(ProcessLookupError):
        (os.kill if seed % 2 else os.killpg)(process.pid, signal.SIGKILL)
    process.wait()

    if not seed % 2:
        left = contents(project.out)
        assert all(data in (old.get(name), new.get(name)) for name, data in left.items())
        assert "provenance.json" not in left or left in (old, new)
    project.snakemake()
    assert contents(project.out) == new


@pytest.mark.slow
def test_ctrl_c(project):
    process = project.start()
    wait_for_jobs(project, process)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate()[1]
    assert "Traceback" not in errors
    assert "interrupted. Run the same command" in errors and process.returncode != 0
    project.snakemake()
    assert contents(project.out) == project.clean_build()


INTERRUPT_A_STARTING_JOB = """
import os, signal, threading, traceback

start = threading.Thread.start

def start_and_interrupt(thread):
    start(thread)
    if any(frame.name == "run_single_job" for frame in traceback.extract_stack()) and (
        not any(frame.name == "job_args_and_prepare" for frame in traceback.extract_stack())
    ):
        threading.Thread.start = start
        os.killpg(0, signal.SIGINT)

threading.Thread.start = start_and_interrupt
"""


@pytest.mark.slow
def test_ctrl_c_while_a_job_is_starting(project, monkeypatch):
    """Snakemake does not yet know the job's thread, and the job's process misses the signal."""
    (project.folder / "sitecustomize.py").write_text(INTERRUPT_A_STARTING_JOB)
    monkeypatch.setenv("PYTHONPATH", str(project.folder))
    process = project.start()
    errors = process.communicate()[1]
    assert "Traceback" not in errors and "error" not in errors.lower()
    assert "interrupted. Run the same command" in errors and process.returncode != 0
    assert not list(project.out.parent.glob(".tensorbake/t/pixels/*"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pgrep"), reason="needs pgrep")
def test_a_killed_worker(project):
    process = project.add_pictures(300).set(shard_size=150).start()
    wait_until(lambda: (workers := workers_of(process)) and not os.kill(workers[0], 9), process)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0 and not (project.out / "provenance.json").exists()
    project.snakemake()
    assert contents(project.out) == project.clean_build()


@pytest.mark.slow
def test_a_full_disk(project):
    disk = project.out.parent
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=600k", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        project.add_pictures(300).set(shard_size=100)
        assert "not enough disk space" in project.snakemake(ok=False).err
        assert not project.out.exists()
        run = project.set(check_disk=False).snakemake(ok=False)
        assert not (project.out / "provenance.json").exists()
        assert "no space left on device" in run.err
        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        project.snakemake()
        assert contents(project.out) == project.clean_build()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_run_that_cannot_fit_stops_before_it_starts(project):
    run = project.target(recipe=HUGE, batch_size=10**6).snakemake(ok=False)
    assert "not enough disk space" in run.err
    assert not project.out.exists()


@pytest.mark.slow
def test_damaged_cache_entries_are_made_again(project):
    project.set(cache_dir=str(project.folder / "cache"), shard_size=1).bake()
    flipped, cut, swapped, other = sorted((project.folder / "cache").glob("pixels*/*/*"))[:4]
    flipped.write_bytes(flipped.read_bytes()[:-1] + bytes([flipped.read_bytes()[-1] ^ 1]))
    os.truncate(cut, 10)
    shutil.copy(other, swapped)
    project.set(shard_size=4)
    assert project.set(recipes={"small": small_recipe(mean=0.1)}).snakemake().decoded == 3
    assert contents(project.out) == project.clean_build()


def test_a_lower_limit_is_not_hidden_by_the_cache(project):
    project.bake()
    with pytest.raises(UserError, match=r"limits\.max_pixels"):
        project.bake(limits={"max_pixels": 100})


@pytest.mark.slow
def test_two_runs_share_a_cache(project, tmp_path):
    projects = [project, Project(tmp_path / "other")]
    for each in projects:
        each.add_pictures(200).set(cache_dir=str(tmp_path / "cache"), shard_size=100)
    for process in [each.start() for each in projects]:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert contents(project.out) == contents(projects[1].out) == project.clean_build()


@pytest.mark.slow
def test_a_second_run_on_the_same_outputs_is_refused(project):
    first = project.start()
    wait_for_jobs(project, first)
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        assert "another run is building t" in project.snakemake(ok=False).err
    finally:
        os.killpg(first.pid, signal.SIGCONT)
    errors = first.communicate()[1]
    assert first.returncode == 0, errors


def test_a_source_that_changes_after_planning_is_an_error(project):
    plan = project.plan()
    stage(plan)
    draw(project.pictures[0], 99)
    with pytest.raises(UserError, match=r"000\.png.*changed"):
        decode_shard(TargetJob(plan.state, plan.build.decode_shards[0].job, 1))


@pytest.mark.slow
def test_bad_images_are_reported_together_and_good_work_is_kept(project):
    bad = [project.data / "ant/empty.jpg", project.data / "cat/page.jpg"]
    bad[0].write_bytes(b"")
    bad[1].write_bytes(b"<!DOCTYPE html><html></html>")
    run = project.snakemake(ok=False)
    assert "error: 2 of 12 images could not be read" in run.err
    assert "ant/empty.jpg" in run.err and "HTML" in run.err
    assert not (project.out / "provenance.json").exists()

    run = project.set(on_error="skip").target(batch_size=3).snakemake()
    assert run.decoded == 0 and "skipped 2 of 12 images" in run.err
    skipped = map(json.loads, (project.out / "skipped.jsonl").read_text().splitlines())
    assert [line["source"] for line in skipped] == ["ant/empty.jpg", "cat/page.jpg"]
    good = [path for path in project.pictures if path not in bad]
    built = tensorbake.open_target(project.out)
    np.testing.assert_array_equal([array for array, _ in built], list(map(small_tensor, good)))
    assert np.load(project.out / "labels.npy").shape == (4, 3)


@pytest.mark.slow
def test_a_bad_image_leaves_earlier_outputs_whole(project):
    project.bake()
    before = identities(project.out)
    (project.data / "ant/0.jpg").write_bytes(b"")
    project.snakemake(ok=False)
    assert identities(project.out) == before


@pytest.mark.slow
def test_awkward_paths(tmp_path):
    awkward = "a b'c\"d $HOME $(touch x) `y` {z} 猫;"
    project = Project(tmp_path / awkward)
    draw(project.data / awkward / f"{awkward}.png", 1)
    project.set(output_dir=f"out {awkward}", cache_dir=f"-cache {awkward}")
    run = project.target(naming="stem", lists=["paths"]).snakemake()
    assert "ais_bench would refuse" in run.err
    out = project.folder / f"out {awkward}" / "t"
    assert (out / "inputs.txt").read_text() == f"{out}/bin/{awkward}.bin\n"
    assert (out / f"bin/{awkward}.bin").read_bytes() == small_tensor(project.pictures[0]).tobytes()
    assert "Nothing to be done" in project.snakemake().text
    project.tensorbake("verify", "t")
    assert not list(tmp_path.rglob("x"))


@pytest.mark.slow
def test_the_shared_awkward_inputs(project, shared):
    odd = shared / "data/odd"
    project.target(recipe="smlp", naming="stem")
    run = project.snakemake("t", "--config", f"pictures={odd / 'readable'}")
    assert len(list((project.out / "bin").iterdir())) == 26
    assert "grey_16bit.png" in run.err

    tensors = []
    for archive in ("cluttered.tar", "cluttered.zip"):
        tensors.append(contents(project.target(naming="batch").bake(pictures=str(odd / archive))))
        assert [line["label"] for line in project.manifest()] == [0, 0, 1, 1]
    assert tensors[0]["bin/batch-00003.bin"] == tensors[1]["bin/batch-00003.bin"]

    run = project.snakemake("t", "--config", f"pictures={odd / 'broken'}", ok=False)
    images = [path for path in (odd / "broken").iterdir() if path.suffix in (".jpg", ".png")]
    assert all(path.name in run.err for path in images) and len(images) == 11
