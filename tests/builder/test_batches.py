"""What an image costs the jobs, in figures that no machine's speed affects."""

import io
import os
import sys
import tracemalloc

import numpy as np
import pytest
from input_files import tar_bytes, write
from PIL import Image
from project import Project, contents, draw, identities, small_recipe
from published import cifar_files, pictures

import tensorbake
from tensorbake.builder.jobs import pixels
from tensorbake.cache import entries

DECODE, RESIZE, CROP, NORMALIZE, TENSOR = small_recipe()
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}


def jpegs(count):
    for row in pictures(count):
        Image.fromarray(row.pixels).save(file := io.BytesIO(), "JPEG")
        yield f"{row.label}/{len(file.getvalue())}-{row.pixels[0, 0]}.jpg", file.getvalue()


def dataset(form, folder, count):
    if form == "cifar":
        return {"kind": "cifar", "path": str(write(folder, cifar_files(pictures(count))))}
    files = dict(jpegs(count))
    path = write(folder / "a.tar", tar_bytes(files)) if form == "tar" else write(folder, files)
    return {"kind": "folder", "path": str(path)}


def python_calls(work):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "keys", "most"),
    [
        (
            "cifar",
            {"split": "train", "batch_size": 1000, "recipe": [DECODE, NORMALIZE, TENSOR]},
            48,
        ),
        ("tar", {"batch_size": 1000, "recipe": [DECODE, NORMALIZE, TENSOR]}, 76),
        ("folder", {"recipe": small_recipe()}, 155),
    ],
)
def test_python_calls_for_each_further_image(form, keys, most, tmp_path):
    """Of a whole build, planning included. A generator's every step counts as a call."""

    def calls_for(count):
        project = Project(tmp_path / str(count)).target(**keys).set(shard_size=4096)
        project.set(datasets={"pictures": dataset(form, project.data, count)})
        return python_calls(project.bake), len(project.manifest())

    calls_for(10)  # It imports what is needed.
    (fewer, few), (more, many) = calls_for(1024), calls_for(2048)
    assert (more - fewer) / (many - few) < most


def test_shards_are_sized_by_what_their_samples_cost(tmp_path):
    project = Project(tmp_path).set(shard_size=None)
    project.set(datasets={"pictures": dataset("cifar", project.data, 3000)}).target(split="train")
    small = project.target(recipe=[DECODE, NORMALIZE, TENSOR]).plan().build.decode_shards
    enlarge = {"resize": {"exact": {"height": 2000, "width": 2000}, "filter": "opencv-linear"}}
    large = project.target(recipe=[DECODE, enlarge, NORMALIZE, TENSOR]).plan().build.decode_shards
    assert len(small) == 1
    assert len(large) == 16
    assert sum(shard.count for shard in large) == small[0].count


def tiled(project, side):
    draw(project.data / "a.png", 0, (side, side))
    tiles = {"tiles": {"height": 8, "width": 8, "stride": 8}}
    enlarge = {"resize": {"exact": {"height": 512, "width": 512}, "filter": "pillow-nearest"}}
    return project.target(recipe=[DECODE, tiles, enlarge, BYTES], batch_size=64, tail="short")


@pytest.mark.slow
def test_tiles_are_not_all_held_in_memory(tmp_path):
    project = tiled(Project(tmp_path), 104)  # 169 tiles of 133 MB together
    tracemalloc.start()
    try:
        built = tensorbake.open_target(project.bake())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6
    last = np.asarray(Image.open(project.data / "a.png"))[-8:, -8:]
    np.testing.assert_array_equal(built[168][0], last.repeat(64, 0).repeat(64, 1))


@pytest.mark.parametrize("max_held", [1 << 20, 1 << 30])
def test_entries_and_outputs_larger_than_one_read(tmp_path, monkeypatch, max_held):
    """Linux reads at most 2 GB at a time. Here the limit is lower."""
    project, pread, decoded = tiled(Project(tmp_path), 16), os.pread, []
    monkeypatch.setattr(entries, "MAX_HELD_BYTES", max_held)
    monkeypatch.setattr(os, "pread", lambda file, size, at: pread(file, min(size, 100_000), at))
    monkeypatch.setattr(pixels, "working_on", decoded.append)
    before = identities(project.bake() / "bin")
    (project.data / "a.png").touch()
    assert identities(project.bake() / "bin") == before
    assert decoded == ["a.png"]


def test_a_damaged_tile_in_a_large_entry_is_made_again(tmp_path, monkeypatch):
    project = tiled(Project(tmp_path), 16)
    monkeypatch.setattr(entries, "MAX_HELD_BYTES", 1 << 20)
    before = contents(project.bake())
    (pack,) = project.folder.glob("cache/pixels-v2/*/*.pack")
    pack.write_bytes(pack.read_bytes()[:-5] + b"wrong")
    (project.out / "bin/batch-00000.bin").unlink()
    assert contents(project.bake()) == before


def test_a_file_that_changes_before_a_function_opens_it_is_not_cached(project):
    """A batch is read and hashed before the function gets its first path."""
    original = (victim := project.pictures[1]).read_bytes()
    code = f"""
import os, numpy
def f(path):
    if os.path.exists({str(project.folder / "armed")!r}):
        os.unlink({str(project.folder / "armed")!r})
        open({str(victim)!r}, "ab").write(b"!")
    return numpy.array([os.path.getsize(path)])
"""
    script = write(project.folder / "sizes.py", code)
    for number in range(64):
        draw(project.data / f"cat/more{number}.png", 100 + number)
    project.set(shard_size=None).target(
        recipe=[{"python": {"function": f"{script}:f", "takes": "path"}}]
    )
    (project.folder / "armed").touch()
    with pytest.raises(tensorbake.UserError, match=f"{victim.name} changed during the run"):
        project.bake()
    victim.write_bytes(original)
    assert tensorbake.open_target(project.bake())[1][0].tolist() == [len(original)]
