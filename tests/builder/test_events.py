"""What each event costs: how many images are decoded, and which files are rewritten."""

import os
import re
import shutil

import pytest
from project import Project, contents, draw, identities, small_recipe


def rebuild(project, **options):
    """Returns the decodes and the rewritten tensors, having checked all else."""
    before, old = identities(project.out), contents(project.out)
    run = project.snakemake(**options)
    new = contents(project.out)
    assert new == project.clean_build()
    rewritten = {name for name, now in identities(project.out).items() if before.get(name) != now}
    assert rewritten == {name for name in new if old.get(name) != new[name]}
    return run.decoded, sorted(name for name in rewritten if "/" in name)


@pytest.fixture
def built(project):
    project.set(cache_dir=str(project.folder / "cache")).target(naming="stem").bake()
    return project


@pytest.mark.slow
def test_losing_the_cache_or_snakemakes_folder_costs_nothing(project):
    project.snakemake()
    shutil.rmtree(project.folder / ".snakemake")
    shutil.rmtree(project.folder / ".cache")
    assert "Nothing to be done" in project.snakemake().text


@pytest.mark.slow
def test_touched_copied_and_moved_sources_cost_nothing(built):
    for path in built.pictures:
        os.utime(path)
    assert rebuild(built) == (0, [])
    moved = shutil.copytree(built.data, built.folder / "elsewhere")
    assert rebuild(built.set(datasets={"pictures": {"path": str(moved)}})) == (0, [])


@pytest.mark.slow
def test_an_image_replaced_with_its_size_and_mtime_kept(built):
    path = built.data / "bee/new.bmp"
    draw(path, 100, (30, 30))
    built.bake()
    status = path.stat()
    draw(path, 101, (30, 30))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert rebuild(built) == (1, ["bin/new.bin"])


@pytest.mark.slow
def test_images_added_and_removed(built):
    built.target(naming="batch", batch_size=4).bake()
    draw(built.data / "bee/zzz.png", 100)
    assert rebuild(built) == (1, ["bin/batch-00001.bin", "bin/batch-00002.bin"])
    for path in built.pictures[-3:]:
        path.unlink()
    assert rebuild(built) == (0, [])
    assert len(list((built.out / "bin").iterdir())) == 2


def test_one_new_image_disturbs_few_shards(project):
    project.add_pictures(120).target(naming="stem").bake()
    draw(project.data / "ant/0000.png", 500)
    plan = project.plan()
    assert 1 <= len(plan.to_decode) <= 3
    assert len(plan.build.decode_shards) > 20


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"mean": 0.1}, {"layout": "hwc", "dtype": "float16"}])
def test_new_values_decode_nothing(built, change):
    built.set(recipes={"small": small_recipe(**change)})
    assert "decode_shard" not in built.snakemake("t", "-n").jobs
    decoded, rewritten = rebuild(built)
    assert (decoded, len(rewritten)) == (0, 10)


@pytest.mark.slow
def test_new_labels_rewrite_no_tensor(built):
    labels = (built.out / "labels.npy").read_bytes()
    assert "emit_shard" not in built.target(label_offset=1).snakemake("t", "-n").jobs
    assert rebuild(built) == (0, [])
    assert (built.out / "labels.npy").read_bytes() != labels


@pytest.mark.slow
def test_a_resize_changed_and_changed_back(built):
    first = contents(built.out)
    decoded, rewritten = rebuild(built.set(recipes={"small": small_recipe(side=20)}))
    assert (decoded, len(rewritten)) == (10, 10)
    assert rebuild(built.set(recipes={"small": small_recipe()})) == (0, rewritten)
    assert contents(built.out) == first


@pytest.mark.slow
def test_damaged_outputs_alone_are_rewritten(built):
    (built.out / "bin/001.bin").unlink()
    os.truncate(built.out / "bin/002.bin", 100)
    path = built.out / "bin/003.bin"
    status = path.stat()
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    (built.out / "bin/004.bin").chmod(0o666)
    (built.out / "labels.npy").write_bytes(b"")
    assert "missing or touched" in built.tensorbake("plan", "t").out
    assert rebuild(built) == (0, ["bin/001.bin", "bin/002.bin", "bin/003.bin"])
    assert (built.out / "bin/004.bin").stat().st_mode & 0o777 == 0o644


@pytest.mark.slow
def test_another_project_reuses_the_pixels(built, tmp_path):
    other = Project(tmp_path / "other").add_pictures().set(cache_dir=built.config["cache_dir"])
    decoded, rewritten = rebuild(other.target(format="npy", batch_size=5))
    assert (decoded, len(rewritten)) == (0, 2)


@pytest.mark.slow
def test_new_arithmetic_decodes_again_and_rewrites_only_what_differs(built, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from tensorbake.steps.resize import STEP\nSTEP.version += 1\n"
    )
    assert rebuild(built, env={"PYTHONPATH": str(tmp_path)}) == (10, [])


@pytest.mark.slow
def test_a_dry_run_promises_the_decodes_that_a_lost_cache_needs(built):
    shutil.rmtree(built.folder / "cache")
    built.set(recipes={"small": small_recipe(mean=0.1)})
    before = identities(built.out.parent)
    promised = built.snakemake("t", "-n")
    assert identities(built.out.parent) == before
    run = built.snakemake()
    assert "decode_shard" in promised.jobs
    assert (run.jobs, run.decoded) == (promised.jobs, 10)


@pytest.mark.slow
def test_forcing_every_job_rewrites_nothing(built):
    before = identities(built.out)
    assert "emit_shard" in built.snakemake("t", "--forceall").jobs
    assert identities(built.out) == before


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["decode_shard", "screen_samples"])
def test_a_forced_job_does_not_hide_the_stale_ones_behind_it(built, rule):
    """A kill leaves jobs incomplete, and the next run forces them in the same way."""
    built.set(recipes={"small": small_recipe(mean=0.1)}).snakemake("t", "--forcerun", rule)
    assert contents(built.out) == built.clean_build()


@pytest.mark.slow
def test_one_replaced_image_runs_one_shard(built):
    draw(built.pictures[0], 100)
    jobs = built.snakemake().jobs
    assert (jobs["decode_shard"], jobs["emit_shard"]) == ("1", "1")


@pytest.mark.slow
def test_other_peoples_files_are_kept_with_a_warning(built):
    for name in ("bin/mine.bin", "notes.txt"):
        (built.out / name).write_text("mine")
    run = built.target(format="npy").snakemake()
    assert sorted(path.name for path in (built.out / "bin").iterdir()) == ["mine.bin"]
    # This name was ours once.
    (built.out / "bin/001.bin").write_text("mine")
    run = built.target(format="bin", naming="batch").snakemake()
    assert "did not write" in run.err and "001.bin, mine.bin" in run.err
    assert not (built.out / "npy").exists()
    assert all((built.out / n).read_text() == "mine" for n in ("bin/001.bin", "notes.txt"))
    assert "did not write" in built.snakemake().err


@pytest.mark.slow
def test_orphans_go_even_if_the_bookkeeping_was_deleted(built):
    shutil.rmtree(built.out.parent / ".tensorbake")
    assert rebuild(built.target(naming="batch", batch_size=5))[0] == 0


@pytest.mark.slow
def test_a_file_at_the_name_of_a_new_output_is_kept(built):
    for name in ("bin/batch-00000.bin", "val_label.txt"):
        (built.out / name).write_text(name)
    run = built.target(naming="batch", lists=["val_label"]).snakemake()
    assert contents(built.out) == built.clean_build()
    kept = built.folder / re.search("They are kept in (.*)", run.err)[1]
    assert list(contents(kept).values()) == [b"bin/batch-00000.bin", b"val_label.txt"]
