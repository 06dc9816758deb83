"""One folder, seen through mounts that differ in inodes, times, clocks and locks."""

import errno
import fcntl
import os
import shutil
import subprocess
import tempfile

import pytest
from input_files import tar_bytes
from project import ROOT, contents, draw, identities, small_recipe
from scoring import Evaluated

from tensorbake.builder.jobs import emit_shard
from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.locks import join_run, lock_target
from tensorbake.builder.plan.staging import stage
from tensorbake.containers import tree
from tensorbake.errors import UserError

NODE = ROOT / "tools/node_mount.sh"
SECOND = 10**9
# Each job runs on a node of its own, by turns of each kind, and with a clock that is far behind.
SUBMIT = f"""#!/bin/bash
echo $$
mkdir bucket-next 2> /dev/null && kind=nfs || {{ rmdir bucket-next; kind=bucket; }}
{NODE} $kind -300 "$PWD" bash "$1" >> jobs.log 2>&1 < /dev/null &
"""


@pytest.fixture(scope="module")
def fuse():
    if missing := [
        one for one in ("bindfs", "sshfs", "dpipe", "faketime") if not shutil.which(one)
    ]:
        pytest.skip(f"FUSE mounts need {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [NODE, "bucket", "+0", folder, "true"], capture_output=True, text=True
        )
    if done.returncode:
        pytest.skip(f"FUSE cannot be mounted here: {done.stderr.strip()}")


@pytest.mark.slow
def test_each_job_on_a_mount_of_its_own(fuse, tmp_path):
    project = Evaluated(tmp_path / "project").set(shard_size=None)
    (project.folder / "submit").write_text(SUBMIT)
    (project.folder / "submit").chmod(0o755)
    project.snakemake(
        *("e", "--profile", ROOT / "profiles/generic", "--seconds-between-status-checks", "1"),
        *("--cluster-generic-submit-cmd", "./submit", "--retries", "0"),
        env={"CI": "true"},
    )
    assert contents(project.out) == project.clean_build()
    command = [NODE, "bucket", "+300", project.folder, *project.command("e")]
    assert "Nothing to be done" in project.execute(command).text


class Mount:
    """Changes what `stat` shows in this process, as another mount would."""

    def __init__(self, monkeypatch):
        self.inodes, self.has_ctime, self.step = 0, True, 1
        for name in ("stat", "lstat", "fstat"):
            monkeypatch.setattr(os, name, self._through(getattr(os, name)))

    def become(self, inodes=0, has_ctime=True, step=1):
        self.inodes, self.has_ctime, self.step = inodes, has_ctime, step

    def _through(self, real):
        def stat(*arguments, **keywords):
            kind, (fields, named) = real(*arguments, **keywords).__reduce__()
            mtime = named["st_mtime_ns"]
            ctime = named["st_ctime_ns"] if self.has_ctime else mtime
            named |= {"st_mtime_ns": mtime - mtime % self.step}
            named |= {"st_ctime_ns": ctime - ctime % self.step}
            return kind((fields[0], fields[1] + self.inodes, *fields[2:]), named)

        return stat


DISK, SAMBA, RENUMBERED = {}, {"has_ctime": False}, {"inodes": 7}
SSHFS, SSHFS_AGAIN = ({"inodes": n, "has_ctime": False, "step": SECOND} for n in (100, 200))


@pytest.fixture
def mount(monkeypatch):
    return Mount(monkeypatch)


@pytest.fixture(params=["folder", "archive"])
def source(request, project):
    """The file that holds a picture. Its other bytes have the same length."""
    if request.param == "folder":
        draw(path := project.data / "bee/same.bmp", 0, (20, 20))
        draw(other := project.folder / "other.bmp", 1, (20, 20))
        return path, other.read_bytes()
    files = contents(project.data)
    (path := project.data / "all.tar").write_bytes(tar_bytes(files))
    project.set(datasets={"pictures": {"path": str(path)}})
    return path, tar_bytes(dict(zip(files, reversed(files.values()), strict=True)))


@pytest.mark.parametrize(
    ("first", "second"),
    [(DISK, RENUMBERED), (DISK, SSHFS), (SSHFS, SSHFS_AGAIN), (SSHFS, DISK)],
)
def test_another_mount_has_nothing_to_do(project, source, mount, monkeypatch, first, second):
    mount.become(**first)
    project.bake()
    mount.become(**second)
    monkeypatch.setattr(tree, "scan_plain_tar", lambda *_: pytest.fail("it was listed again"))
    assert not project.plan().stale


@pytest.mark.parametrize(
    ("first", "second", "in_place"),
    [
        (DISK, DISK, True),
        (DISK, RENUMBERED, True),
        (SSHFS, DISK, True),
        (SAMBA, SAMBA, False),
        (DISK, RENUMBERED, False),
    ],
)
def test_a_source_with_its_size_and_mtime_kept(project, source, mount, first, second, in_place):
    (path, other), status = source, source[0].stat()
    mount.become(**first)
    before = contents(project.bake())
    new = path if in_place else path.with_name(".new")
    new.write_bytes(other)
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
    new.replace(path)
    mount.become(**second)
    assert before != contents(project.bake()) == project.clean_build()


def test_two_datasets_that_a_coarse_mount_shows_alike(project, mount, monkeypatch):
    for seed, name in enumerate("ab"):
        draw(path := project.folder / name / "ant/1.bmp", seed, (20, 20))
        os.utime(path, (0, 0))
    mount.become(**SSHFS)
    before = contents(project.bake(pictures=str(project.folder / "a")))
    mount.inodes -= path.stat().st_ino - (project.folder / "a/ant/1.bmp").stat().st_ino
    assert contents(project.bake(pictures=str(project.folder / "b"))) != before


def test_a_writer_that_saw_other_times_leaves_nothing_to_do(project, monkeypatch):
    monkeypatch.setattr(emit_shard, "stamp_of", lambda path: 12345 << 40)
    project.bake()
    assert not project.plan().stale
    next(project.out.glob("bin/*")).write_bytes(b"damaged")
    assert len(project.plan().jobs.altered) == 1


def test_another_node_knows_the_files_of_a_killed_run(project, mount):
    earlier = identities(project.bake())
    project.set(recipes={"small": small_recipe(mean=0.1)})
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TargetJob, "finish", _interrupt_emitting(TargetJob.finish))
        project.bake()
    written = identities(project.out).items() - earlier.items()
    mount.become(**SSHFS)
    project.bake()
    mount.become(**DISK)
    assert written and written <= identities(project.out).items()
    assert not project.plan().state.displaced.exists()


def _interrupt_emitting(finish):
    def interrupted(job, record):
        if job.name.startswith("receipts"):
            raise KeyboardInterrupt
        finish(job, record)

    return interrupted


def test_a_job_of_a_killed_run_cannot_join_the_next(project):
    stage(first := project.plan())
    running = TargetJob(first.state, first.build.emit_shards[0].job, 1)
    stage(second := project.plan())
    assert first.stale.isdisjoint(second.stale)
    with pytest.raises(UserError, match="belongs to an earlier run"):
        TargetJob(first.state, first.build.decode_shards[0].job, 1)
    with pytest.raises(UserError, match="another has taken over"):
        running.check_run()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EINVAL, 524])
def test_without_locks_a_run_goes_on_and_ends_the_one_before(project, monkeypatch, number):
    def flock(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    stage(plan := project.plan())
    join_run(plan.state)
    assert not lock_target(plan.state) and not plan.state.run_id.exists()
