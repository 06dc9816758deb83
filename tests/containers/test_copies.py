"""What cannot be read in place is unpacked once, into a copy that may be lost at any time."""

import errno
import gzip
import lzma
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from input_files import labels_of, listing_of, named, read_all, tar_bytes, under, write
from project import Project, contents, identities
from published import hub_parquet, pictures, publish

from tensorbake.builder.plan.disk import check_fit, needed
from tensorbake.cli import main
from tensorbake.containers import compressed, copies, parquet
from tensorbake.containers.tree import list_tree
from tensorbake.errors import UserError
from tensorbake.support.limits import Limits

FILES = {
    f"{n}.jpg": random.Random(n).randbytes(size) for n, size in enumerate([9, 70_000, 0, 40_000])
}


def packed(files, mode="gz"):
    return tar_bytes(files, mode=f"w:{mode}")


def listed(path, limits=None):
    return list_tree(path, path.parent / "cache/index", limits or Limits()).images


def copies_in(folder):
    return sorted(path for path in (folder / "cache" / copies.FOLDER).rglob("*") if path.is_file())


def project_of(form, folder):
    """Its jobs are so small that each wants only a little of a row group."""
    project = Project(folder).set(shard_size=1)
    if form == "parquet":
        path = write(project.data / "x.parquet", hub_parquet(pictures(12), row_group_size=4))
        return project.set(datasets={"pictures": {"kind": "table", "path": str(path)}})
    return project.set(datasets={"pictures": publish(form, project.data, pictures())})


@pytest.fixture
def made(monkeypatch):
    """The copies that are written."""
    paths, write_copy = [], copies._write

    def noting(temporary, path, chunks):
        paths.append(path)
        time.sleep(0.01)
        write_copy(temporary, path, chunks)

    monkeypatch.setattr(copies, "_write", noting)
    return paths


@pytest.mark.parametrize("mode", ["gz", "bz2", "xz"])
def test_whole_cut_and_damaged_streams(mode, tmp_path):
    data = packed(FILES, mode)
    for length in (8, 100, len(data) // 2, len(data) - 3):
        with pytest.raises(UserError, match="x is truncated"):
            listed(write(tmp_path / "x", data[:length]))
    with pytest.raises(UserError, match="x is damaged"):
        listed(write(tmp_path / "x", data[:60_000] + b"slip" + data[60_004:]))
    assert not [path for path in copies_in(tmp_path) if path.stat().st_size]
    assert read_all(listed(write(tmp_path / "x", data))) == FILES


def test_what_the_stream_holds_is_checked_too(tmp_path):
    tar = tar_bytes(FILES)
    halves = gzip.compress(tar[:5000]) + gzip.compress(tar[5000:])  # as pigz and bgzip may write
    assert read_all(listed(write(tmp_path / "x.tgz", halves))) == FILES
    with pytest.raises(UserError, match="truncated: it ends inside"):
        listed(write(tmp_path / "x.tgz", gzip.compress(tar[:5000])))
    with pytest.raises(UserError, match="decompresses to is not a tar"):
        listed(write(tmp_path / "x.tgz", gzip.compress(b"text" * 500)))


def test_an_endless_stream_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "HARMLESS_INFLATED_BYTES", 1 << 20)
    path = write(tmp_path / "x.txz", lzma.compress(tar_bytes({"a.jpg": bytes(9 << 20)}), preset=0))
    with pytest.raises(UserError, match=r"Raise `limits\.max_inflation`"):
        listed(path)
    assert listed(path, Limits(max_inflation=10**6))[0].size == 9 << 20


def test_one_copy_for_each_state_of_an_archive(tmp_path, made):
    path = write(tmp_path / "x.tar.gz", packed(FILES))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: read_all(listed(path)), range(4))) == [FILES] * 4
    shutil.rmtree(tmp_path / "cache/index")
    before = listed(path)
    assert len(made) == 1
    write(path, packed(named("new.jpg")))
    assert read_all(listed(path)) == named("new.jpg")
    assert (len(made), len(copies_in(tmp_path))) == (2, 1)
    with pytest.raises(UserError, match="changed after the run was planned"):
        read_all(before)


@pytest.mark.parametrize("place", [600, 50_000, 110_000, -30, -12, -1])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_damaged_copy_is_made_again(place, is_cut, tmp_path):
    samples = listed(write(tmp_path / "x.tar.gz", packed(FILES)))
    [copy] = copies_in(tmp_path)
    data = bytearray(whole := copy.read_bytes())
    data[place] ^= 1
    copy.write_bytes(data[:place] if is_cut else data)
    assert read_all(samples) == FILES
    assert copy.read_bytes() == whole


def test_compressed_tars_serve_the_published_layouts(tmp_path):
    names = [f"ILSVRC2012_val_0000000{n}_{w}.JPEG" for n, w in ((1, "n01440764"), (2, "n01443537"))]
    for name in ("val_images.tar.gz", "ILSVRC2012_img_val.tgz"):
        root = write(tmp_path / name[:3], {name: packed(named(*names))})
        assert list(labels_of(listing_of("imagenet", root, "val")).values()) == [0, 1]
    files = named("n01443537_1.JPEG")
    root = write(tmp_path / "t", {"n01443537.tar": files, "n01443537.tar.xz": packed(files, "xz")})
    assert labels_of(listing_of("imagenet", root, "train")) == {"n01443537/n01443537_1.JPEG": 1}
    pets = write(tmp_path / "pets.tar.gz", packed(named("pets/a.jpg")))
    assert labels_of(listing_of("folder", pets)) == {"pets/a.jpg": None}


def test_a_finished_target_needs_no_copy_even_for_its_lists(tmp_path, made):
    png = pictures(1)[0].png
    voc = {"JPEGImages/a.jpg": png, "SegmentationClass/a.png": png, "ImageSets/Main/val.txt": "a"}
    project = Project(tmp_path).set(datasets={"pictures": {"kind": "voc"}})
    write(project.data / "VOCtrainval.tar.gz", packed(under("VOC2012", voc)))
    project.target(tensors={"mask": {"source": "mask", "recipe": "small"}}).bake()
    shutil.rmtree(tmp_path / "cache" / copies.FOLDER)
    assert not project.plan().stale and len(made) == 1


@pytest.mark.parametrize(("form", "count"), [("tar.gz", 1), ("parquet", 3), ("cifar", 1)])
def test_the_plan_counts_the_copies_that_gc_took(form, count, tmp_path, made, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    project = project_of(form, tmp_path).target(seed=1)
    first = contents(project.bake(cores=2))
    size = sum(path.stat().st_size for path in copies_in(tmp_path))
    assert len(copies_in(tmp_path)) == count
    assert any("unpacked into the cache, taking" in note for note in project.plan().resolved.notes)

    listings = shutil.copytree(tmp_path / "cache/index-v1", tmp_path / "listings")
    assert main(["gc", "--max-size", "0", "--config", "cache_dir=cache"]) == 0
    assert not copies_in(tmp_path)
    shutil.copytree(listings, tmp_path / "cache/index-v1", dirs_exist_ok=True)
    before, made[:] = identities(project.out), []
    project.bake()
    assert (identities(project.out), made) == (before, [])

    shutil.rmtree(project.out)
    assert 0.9 * size < needed(project.plan()).cache < 2.5 * size and not made
    assert contents(project.bake()) == first and len(made) == count


def test_a_disk_that_is_too_small(tmp_path, monkeypatch):
    project, statvfs = project_of("parquet", tmp_path), os.statvfs
    path = write(tmp_path / "x.tar.gz", packed(FILES))

    def leave(free):
        def status(place):
            return os.statvfs_result((1, 1, 10**6, free, free, *statvfs(place)[5:]))

        monkeypatch.setattr(os, "statvfs", status)

    leave(30_000)
    with pytest.raises(UserError, match=r"not enough disk space: unpacking .* 30 kB is free"):
        listed(path)
    with pytest.raises(UserError, match="not enough disk space"):
        check_fit([project.plan()])

    def fill_up(*arguments):
        raise OSError(errno.ENOSPC, "")

    leave(200_000)
    monkeypatch.setattr(copies, "_checksums", fill_up)
    with pytest.raises(UserError, match="not enough disk space"):
        listed(path)
    assert not [path for path in copies_in(tmp_path) if path.stat().st_size]


def test_each_row_group_is_read_once_whatever_the_order(tmp_path, monkeypatch):
    reads, values = [], parquet.binary_values
    monkeypatch.setattr(parquet, "binary_values", lambda *a: reads.append(a) or values(*a))
    project = project_of("parquet", tmp_path).target(seed=3)
    needed(project.plan())
    assert not reads
    project.bake()
    assert len(reads) == 3


@pytest.mark.parametrize(
    ("shard_size", "keys"), [(1, {"subset": {"count": 3}}), (2, {"order": "list"})]
)
def test_groups_that_few_jobs_read_get_no_copy(shard_size, keys, tmp_path, made):
    project = project_of("parquet", tmp_path).set(shard_size=shard_size).target(**keys)
    assert needed(project.plan()).cache < 10_000
    built = contents(project.bake(cores=2))
    assert not made and not list(tmp_path.glob("results/.tensorbake/t/run/scratch/tmp*"))
    project.set(targets={"whole": {"dataset": "pictures", "recipe": "small", "format": "bin"}})
    project.bake("whole", shard_size=1)
    shutil.rmtree(project.out), shutil.rmtree(tmp_path / "cache/pixels-v2")
    assert len(made) == 3 and contents(project.bake()) == built


def test_a_cached_listing_of_parquet_needs_no_pyarrow(tmp_path):
    project = project_of("parquet", tmp_path).set(cache_dir=str(tmp_path / "cache"))
    project.plan(), project.save()
    program = "import sys, tensorbake.cli; print(tensorbake.cli.main(['plan', 't']), *sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    status, *modules = said.splitlines()[-1].split()
    assert status == "0" and not {"pyarrow", "numpy"} & set(modules)
