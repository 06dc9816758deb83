"""A target's mirror in object storage, and reading it there."""

import multiprocessing
import shutil

import numpy as np
import pytest
from project import ROOT, contents, draw, jpeg_recipe, small_recipe
from s3_server import DENIED

import tensorbake
from tensorbake.builder.outputs.mirror import digest_in
from tensorbake.cache.known_objects import KnownObjects
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.cli import main
from tensorbake.errors import UserError
from tensorbake.samples import Sample
from tensorbake.support.limits import Limits

DESCRIPTIONS = ["manifest.jsonl", "checksums.xxh128", "provenance.json"]


@pytest.fixture
def uploading(project, bucket):
    return project.target(naming="stem", upload=f"{bucket.url}/out")


def changes(bucket):
    return [
        (request.method, request.key.removeprefix("out/"))
        for request in bucket.requests
        if request.method in ("PUT", "DELETE", "POST")
    ]


@pytest.mark.slow
def test_a_run_uploads_and_then_has_nothing_to_do(uploading, bucket):
    plain = contents(
        uploading.bake(targets={"t": uploading.config["targets"]["t"] | {"upload": None}})
    )
    run = uploading.snakemake()
    assert f"{len(plain)} files uploaded, in {bucket.url}/out" in run.err
    assert bucket.contents("out") == contents(uploading.out) == plain
    assert changes(bucket)[-1] == ("PUT", "provenance.json")
    bucket.take()
    assert "Nothing to be done" in uploading.snakemake().text
    assert [request.method for request in bucket.requests] == ["LIST"]


@pytest.mark.parametrize("forgets", [False, True])
def test_only_changes_are_sent_and_only_ours_removed(uploading, bucket, forgets):
    uploading.bake()
    bucket.put("out/bin/notes.bin", b"another's")
    bucket.copy("out/bin/003.bin", "out/backup/003.bin")
    others = {name: bucket.contents("out")[name] for name in ("bin/notes.bin", "backup/003.bin")}
    draw(uploading.data / "bee/001.png", 99)
    (uploading.data / "ant/003.png").unlink()
    if forgets:  # as on another machine
        shutil.rmtree(uploading.folder / "results")
    bucket.take()
    uploading.bake()
    assert bucket.contents("out") == contents(uploading.out) | others
    first, *rest = changes(bucket)
    assert first[0] != "PUT" and rest[-2:] == [("PUT", name) for name in DESCRIPTIONS[1:]]
    assert [name for how, name in rest if how == "PUT" and "/" in name] == ["bin/001.bin"]


def test_an_unfinished_upload_is_never_whole_and_is_resumed(uploading, bucket, capsys):
    uploading.bake()
    opened = tensorbake.open_target(f"{bucket.url}/out")
    uploading.set(recipes={"small": small_recipe(mean=0.1)})
    bucket.gate = lambda request: request[:2] == ("PUT", "out/bin/005.bin") and DENIED
    with pytest.raises(UserError, match=r"005.bin: access is denied"):
        uploading.bake()
    with pytest.raises(UserError, match="has changed since it was opened"):
        opened[0]
    with pytest.raises(UserError, match="not a finished target"):
        tensorbake.open_target(f"{bucket.url}/out")
    assert main(["verify", f"{bucket.url}/out"]) == 1
    assert "not a finished target" in capsys.readouterr().err

    bucket.gate = lambda request: None
    bucket.take()
    uploading.bake()
    assert bucket.contents("out") == contents(uploading.out)
    assert ("PUT", "bin/000.bin") not in changes(bucket)


def test_damage_there_is_found_and_mended(uploading, bucket, capsys):
    uploading.bake()
    assert main(["verify", f"{bucket.url}/out/"]) == 0
    bucket.put("out/bin/001.bin", b"edited"), bucket.delete("out/bin/002.bin")
    assert "removed or replaced there: bin/001.bin" in uploading.plan().upload.reason
    assert main(["verify", f"{bucket.url}/out"]) == 1
    assert "2 of 13 files" in capsys.readouterr().err
    uploading.bake()
    assert bucket.contents("out") == contents(uploading.out)
    assert list(contents(uploading.plan().state.displaced).values()) == [b"edited"]
    assert not uploading.plan().has_work


def test_anothers_object_at_an_outputs_name_is_not_replaced(uploading, bucket):
    bucket.put("out/labels.txt", b"mine"), bucket.put("out/bin/001.bin", b"mine")
    for _ in range(2):
        with pytest.raises(UserError, match=r"did not put there.*bin/001.bin"):
            uploading.bake()
    assert not changes(bucket)


def test_a_build_that_another_tool_has_copied_there_is_taken_over(project, bucket):
    bucket.put_folder(project.bake(), "out")
    project.set(recipes={"small": small_recipe(mean=0.1)}).target(upload=f"{bucket.url}/out").bake()
    assert bucket.contents("out") == contents(project.out)
    assert not project.plan().state.displaced.exists()


def test_demo_data_does_not_replace_a_real_upload(uploading, bucket):
    uploading.bake()
    uploading.set(targets={"imagenet_val_bin": {"upload": f"{bucket.url}/out"}, "t": None})
    with pytest.raises(UserError, match="was built from real data"):
        uploading.plan("imagenet_val_bin")


def test_a_file_of_several_parts(uploading, bucket):
    decode, *_, tensor = small_recipe()
    resize = {"resize": {"exact": {"height": 300, "width": 300}, "filter": "pillow-box"}}
    uploading.target(recipe=[decode, resize, tensor], naming="batch", batch_size=10).bake()
    assert ("POST", "bin/batch-00000.bin") in changes(bucket)
    assert bucket.contents("out") == contents(uploading.out)
    uploading.plan().state.mirror.unlink()
    bucket.take()
    uploading.bake()
    assert not changes(bucket) and not uploading.plan().has_work


@pytest.mark.parametrize(
    "output", ["bin", "npy", "images", "webdataset", "tfrecord", "ofrecord", "convnet"]
)
def test_each_format_opens_there(project, bucket, output):
    recipe = jpeg_recipe() if output in ("images", "convnet") else "small"
    project.target(format=output, recipe=recipe, upload=f"{bucket.url}/out").bake()
    there, here = map(tensorbake.open_target, (f"{bucket.url}/out", project.out))
    assert there.labels.tolist() == here.labels.tolist()
    for index in (0, 9):
        np.testing.assert_array_equal(there[index][0], here[index][0])


def test_a_forked_worker_can_read(uploading, bucket):
    """As those of a torch `DataLoader` do."""
    uploading.bake()
    built, context = (
        tensorbake.open_target(f"{bucket.url}/out"),
        multiprocessing.get_context("fork"),
    )
    receiver, sender = context.Pipe()
    context.Process(target=lambda: sender.send(built[3]), daemon=True).start()
    assert receiver.poll(60)
    np.testing.assert_array_equal(receiver.recv()[0], tensorbake.open_target(uploading.out)[3][0])


def test_an_upload_into_the_dataset_is_refused(remote, bucket):
    with pytest.raises(UserError, match="lies within the dataset"):
        remote.target(upload=f"{bucket.url}/data/built").plan()


def test_the_stored_forms_of_version_1(tmp_path):
    """An object's mark, and the cache's entry for an object. These values never change."""
    mark = f"1-{'ab' * 16}-94bbb49a0e836fe7"
    assert digest_in(mark, "bin/1.bin") == "ab" * 16 and not digest_in(mark, "bin/2.bin")
    cache = shutil.copytree(ROOT / "tests/compatibility/objects-v1", tmp_path / "cache")
    store = PixelStore(str(cache), "key", Limits())
    known = KnownObjects("", "", "", 1)
    known.store = store
    file = Sample("a.png", "file", b"s3://bucket/a.png", 1 << 40, 0, 9)
    assert known.find(known.name_of(file, None)) == ("digest", "name", [1, 1, False])
