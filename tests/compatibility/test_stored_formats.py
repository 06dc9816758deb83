"""What earlier releases stored must still open. The folders beside this file never change.

Each folder is a project as a release left it: config, data, targets, bookkeeping and cache.
"""

import gzip
import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from input_files import read_all
from PIL import Image
from project import BIN, Project, contents, identities, small_tensor

import tensorbake
from tensorbake.cache import entries
from tensorbake.cache.packs import SLOT, read_slots
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.cache.read_chains import ReadChains, observed_name
from tensorbake.containers import compressed, listings, tree
from tensorbake.containers.copies import Copy
from tensorbake.datasets import python
from tensorbake.support import versions
from tensorbake.support.digests import digest, fingerprint
from tensorbake.support.files import read_record, write_record
from tensorbake.support.limits import Limits
from tensorbake.support.stamps import released_stamp

HERE = Path(__file__).parent
DESCRIPTIONS = ("manifest.jsonl", "checksums.xxh128", "provenance.json")


def copy_of(name, tmp_path):
    return Project(shutil.copytree(HERE / name, tmp_path / "project"))


@pytest.fixture(params=sorted(path.name for path in HERE.glob("v*")))
def stored(request, tmp_path):
    return copy_of(request.param, tmp_path)


def targets_of(project):
    return sorted(path.parent for path in project.folder.glob("built/*/provenance.json"))


def test_the_stored_tensors_are_those_of_the_sources(tmp_path):
    stored = copy_of("v1", tmp_path)
    built = tensorbake.open_target(stored.folder / "built/t")
    np.testing.assert_array_equal([a for a, _ in built], list(map(small_tensor, stored.pictures)))
    assert built.labels.tolist() == [0, 1, 2]


@pytest.mark.slow
def test_every_target_verifies_and_reads(stored):
    run = stored.execute([BIN / "tensorbake", "verify"])
    assert run.out.count("as recorded") == len(targets_of(stored))
    for folder in targets_of(stored):
        built = tensorbake.open_target(folder)
        assert len(built) > 0
        for (array, label), line in zip(built, built.manifest, strict=True):
            assert list(array.shape) == line["shape"]
            assert label == (-1 if line["label"] is None else line["label"])


def test_a_target_of_the_first_release_can_be_scored(tmp_path):
    stored = copy_of("v1", tmp_path)
    np.save(stored.folder / "all.npy", np.eye(3)[[0, 1, 1]])
    words = ["score", "built/t", "all.npy", "--json", "--html", "page.html"]
    assert json.loads(stored.execute([BIN / "tensorbake", *words]).out)["top1"] == 2 / 3


@pytest.mark.slow
def test_a_run_decodes_nothing_and_rewrites_only_descriptions(stored):
    def data_files(folder):
        both = contents(folder), identities(folder)
        return [{k: v for k, v in files.items() if k not in DESCRIPTIONS} for files in both]

    def manifest(folder):
        return list(map(json.loads, (folder / "manifest.jsonl").read_bytes().splitlines()))

    def is_repeatable(folder):
        """Another OpenCV may encode other bytes, and is then rightly in the cache key."""
        provenance = json.loads((folder / "provenance.json").read_bytes())
        same_encoder = provenance["versions"]["opencv"] == versions.installed("opencv")
        return same_encoder or provenance["dtype"] not in ("jpeg", "png")

    folders = list(filter(is_repeatable, targets_of(stored)))
    before = {folder: (data_files(folder), manifest(folder)) for folder in folders}
    run = stored.execute([BIN / "tensorbake", "run", *(folder.name for folder in before)])
    for folder, (files, lines) in before.items():
        assert data_files(folder) == files
        # A manifest may gain fields, and keeps those that it had.
        for old, new in zip(lines, manifest(folder), strict=True):
            assert old.items() <= new.items()
    assert not list((stored.folder / "built").glob(".tensorbake/*/displaced"))
    # A library that has not been compared yet is in the cache key, and rightly misses.
    if not any(map(versions.if_untested, versions.SAME_BYTES)):
        assert "0 decoded" in run.err and run.decoded == 0


def test_the_plan_does_not_blame_the_sources_for_an_upgrade(tmp_path):
    said = copy_of("v1", tmp_path).execute([BIN / "tensorbake", "plan", "t"]).out
    assert "stale: another release built it, so its outputs will be checked\n" in said


def test_an_unpacked_copy_of_version_1_reads(tmp_path):
    folder = copy_of("v2", tmp_path).folder
    (path,) = folder.glob("cache/unpacked-v1/*/*.copy")
    with path.open("rb") as file:
        copy = Copy(file.fileno(), bytes(path))
        unpacked = copy.read(copy.size, 0)
    assert unpacked == gzip.decompress((folder / "data/pets.tar.gz").read_bytes())


def test_compressed_pixels_of_version_3_are_restored(either_path):
    source, found = HERE / "v6/data/a/0.png", set()
    for pack in HERE.glob("v6/cache/pixels-v2/*/*.pack"):
        (_, offset, _), data = SLOT.unpack(read_slots(pack)), pack.read_bytes()
        [image] = entries.decode(digest(source.read_bytes()), data[offset:]).images
        assert len(data) < image.array.size
        found.add(image.array.tobytes())
    assert found == {Image.open(source).convert(mode).tobytes() for mode in ("RGB", "L")}


def test_a_chain_of_reads_of_version_1_is_followed(tmp_path):
    """It has two links, each with a file that was missing, and one entry that rests on them."""
    store = PixelStore(str(copy_of("v4", tmp_path).folder / "chain"), "key", Limits())
    chains = ReadChains(store, "a" * 32)
    images, _ = store.find(observed_name("image"), chains.holds)
    assert images[0].array.tolist() == [7]
    assert sorted(read.path for read in chains.reads) == [b"/absent/one", b"/absent/two"]
    assert not store.find(observed_name("image"), ReadChains(store, "b" * 32).holds)


@pytest.mark.slow
def test_an_evaluation_of_version_1_is_scored_again_from_its_stored_outputs(tmp_path):
    stored = copy_of("v5", tmp_path)
    before = json.loads((stored.folder / "built/copied/score.json").read_bytes())
    samples = (stored.folder / "built/copied/samples.jsonl").read_bytes().splitlines()
    said = stored.execute([BIN / "tensorbake", "run", "copied"]).err
    assert "ran the model on 0 input files" in said and before["top1"] == 2 / 3
    after = json.loads((stored.folder / "built/copied/score.json").read_bytes())
    assert before.items() <= after.items()
    lines = (stored.folder / "built/copied/samples.jsonl").read_bytes().splitlines()
    for old, new in zip(samples, lines, strict=True):
        assert json.loads(old).items() <= json.loads(new).items()


def test_a_functions_list_of_version_1_reads():
    (path,) = (HERE / "v4/cache/index-v1").iterdir()
    rows = msgspec.json.decode(read_record(path, python.KeptList).rows, type=python.Rows)
    assert [(row.image, row.label, extra) for row, extra in rows] == [
        (f"{n}.png", n, {"camera": "left"}) for n in range(3)
    ]


def test_a_tars_listing_of_version_1_is_still_used(tmp_path, monkeypatch):
    folder = copy_of("v1-formats", tmp_path).folder
    tar, index = folder / "data/pets.tar", folder / "cache/index-v1"
    fresh = tree.list_tree(tar, None, Limits()).images
    # A listing holds for one path and one stamp, which a copy of the project does not have.
    stored = [read_record(path, tuple[int, msgspec.Raw])[1] for path in index.iterdir()]
    (listing,) = (one for one in stored if fresh[0].source.encode() in bytes(one))
    listing = msgspec.msgpack.decode(listing)
    listing["unreadable"] |= {"cat/holes.png": "a sparse file"}
    name = fingerprint(2, bytes(tar.resolve()), "Members", (2,))
    write_record(index / name, (released_stamp(tar.stat()), listing))
    monkeypatch.setattr(tree, "scan_plain_tar", lambda *_: pytest.fail("it was listed again"))
    *whole, faulty = tree.list_tree(tar, index, Limits()).images
    assert whole == fresh
    assert (faulty.source, faulty.error) == ("cat/holes.png", "a sparse file")


def test_an_unpacked_copy_under_a_released_stamp_is_still_used(tmp_path, monkeypatch):
    archive, index = copy_of("v2", tmp_path).folder / "data/pets.tar.gz", tmp_path / "c/index-v1"
    with monkeypatch.context() as patch:
        for module in (tree, listings, compressed):
            patch.setattr(module, "stamp", released_stamp)
        tree.list_tree(archive, index, Limits())
    monkeypatch.setattr(compressed, "_chunks", lambda *_: pytest.fail("it was unpacked again"))
    assert all(read_all(tree.list_tree(archive, index, Limits()).images))
