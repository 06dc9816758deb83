import os
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from project import Project, contents, small_recipe


def test_verify_needs_only_the_targets_folder(project, tmp_path):
    elsewhere = Project(tmp_path / "elsewhere")
    copy = shutil.copytree(project.bake(), elsewhere.folder / "copy")
    assert "13 files as recorded" in elsewhere.tensorbake("verify", "copy").out

    (copy / "bin/batch-00001.bin").unlink()
    (copy / "bin/batch-00002.bin").write_bytes(bytes(3 * 12 * 12 * 4))
    os.truncate(copy / "labels.npy", 9)
    errors = elsewhere.tensorbake("verify", "copy", ok=False).err
    assert all(name in errors for name in ("batch-00001.bin", "batch-00002.bin", "labels.npy"))
    assert "batch-00003" not in errors

    lines = (copy / "checksums.xxh128").read_text().splitlines(keepends=True)
    (copy / "checksums.xxh128").write_text(lines[0])
    assert "cut short" in elsewhere.tensorbake("verify", "copy", ok=False).err


def test_verify_fails_where_there_is_nothing_to_verify(project):
    assert "no target has been built" in project.tensorbake("verify", ok=False).err
    assert "not a finished target" in project.tensorbake("verify", "t", ok=False).err


@pytest.mark.slow
def test_plan_says_why(project):
    project.set(cache_dir=str(project.folder / "cache"))
    assert "not built yet" in project.tensorbake("plan", "t").out
    assert not project.out.parent.exists()
    project.bake()
    assert "up to date" in project.tensorbake("plan", "t").out
    said = project.set(recipes={"small": small_recipe(mean=0.1)}).tensorbake("plan", "t").out
    assert "stale: normalisation" in said and "read 0 of 10" in said and "disk:" in said
    assert "Did you mean `coco_val_bin`" in project.tensorbake("plan", "coco_bin", ok=False).err


@pytest.mark.slow
def test_gc_trims_by_age_and_size(project):
    cache = project.folder / "cache"
    project.set(cache_dir=str(cache), shard_size=1).bake()
    entries = sorted(cache.glob("pixels*/*/*"))
    mine = entries[0].parent / "mine.txt"
    mine.write_text("mine")
    for days, path in zip((90, 40, 20, 10), [mine, *entries], strict=False):
        os.utime(path, (time.time() - days * 86400,) * 2)
    assert "in 10 files" in project.tensorbake("gc").out
    project.tensorbake("gc", "--max-size", "0", "--dry-run")
    project.tensorbake("gc", "--max-age", "30d")
    assert [path.exists() for path in entries] == [False] + [True] * 9
    project.tensorbake("gc", "--max-size", sum(path.stat().st_size for path in entries[2:]))
    assert [path.exists() for path in entries] == [False] * 2 + [True] * 8
    project.tensorbake("gc", "--max-size", "0GB")
    assert list(contents(cache).values()) == [b"mine"]
    assert "up to date" in project.tensorbake("plan", "t").out


@pytest.mark.slow
def test_preview_turns_tensors_back_into_pictures(project):
    Image.new("RGB", (30, 30), (200, 30, 90)).save(project.data / "ant/000.png")
    recipe = small_recipe()
    recipe[0]["decode"]["color"] = "bgr"
    assert "not a finished target" in project.tensorbake("preview", "t", ok=False).err
    project.target(recipe=recipe).bake()
    path = project.folder / project.tensorbake("preview", "t").out.strip()
    sheet = np.asarray(Image.open(path))
    assert sheet[100, 100].tolist() == sheet[100, 300].tolist() == [200, 30, 90]
