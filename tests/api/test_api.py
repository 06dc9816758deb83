import json
import os
import pickle

import numpy as np
import pytest
from PIL import Image
from project import small_recipe, small_tensor

import tensorbake


def test_apply_recipe(project):
    path = project.pictures[0]
    for image in (path, str(path), path.read_bytes()):
        array = tensorbake.apply_recipe(small_recipe(), image)
        np.testing.assert_array_equal(array, small_tensor(path), strict=True)
    assert tensorbake.apply_recipe("smlp", path).shape == (3, 224, 224)
    path.write_bytes(b"")
    with pytest.raises(tensorbake.UserError, match=r"000\.png: empty"):
        tensorbake.apply_recipe("smlp", path)


@pytest.mark.parametrize("form", ["bin", "npy"])
def test_open_target(project, form):
    built = tensorbake.open_target(project.target(format=form, batch_size=4).bake())
    built = pickle.loads(pickle.dumps(built))  # as a DataLoader's worker gets it
    assert [label for _, label in built] == built.labels.tolist() == [0] * 4 + [1] * 3 + [2] * 3
    np.testing.assert_array_equal([a for a, _ in built], list(map(small_tensor, project.pictures)))
    assert built[-1][0].flags.writeable
    os.truncate(project.out / form / f"batch-00000.{form}", 3000)
    with pytest.raises(tensorbake.UserError, match="batch-00000"):
        built[3]


def test_unfinished_and_later_targets_are_refused(project):
    path = project.bake() / "provenance.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(tensorbake.UserError, match="later format"):
        tensorbake.open_target(project.out)
    path.unlink()
    with pytest.raises(tensorbake.UserError, match="not a finished target"):
        tensorbake.open_target(project.out)


@pytest.mark.skipif("TENSORBAKE_MODELS" not in os.environ, reason="downloads a model")
def test_a_real_model_gives_the_same_logits_as_on_timms_own_transform(project, shared):
    import timm
    import torch
    from PIL import Image

    from tensorbake.importers import import_recipe

    name, images = "resnet18.a1_in1k", shared / "data/imagenet"
    model = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    project.set(targets={"imagenet_val_bin": {"recipe": import_recipe(f"timm:{name}")[0]}})
    built = tensorbake.open_target(project.bake("imagenet_val_bin", imagenet=str(images)))

    theirs = [transform(Image.open(images / x["source"]).convert("RGB")) for x in built.manifest]
    loader = torch.utils.data.DataLoader(built, batch_size=41, num_workers=1)
    right = 0
    with torch.no_grad():
        for (ours, labels), reference in zip(loader, torch.stack(theirs).split(41), strict=True):
            logits = model(ours)
            assert torch.equal(logits, model(reference))
            right += int((logits.argmax(1) == labels).sum())
    print(f"top-1: {right} of {len(built)}")
    assert right > 0.6 * len(built)


@pytest.mark.slow
def test_build_target_and_slices(project):
    (project.data / "ant/empty.png").write_bytes(b"")
    config = project.config | {"datasets": {"pictures": {"kind": "folder", "path": project.data}}}
    with pytest.raises(tensorbake.UserError, match=r"^1 of 11 images could not be read\n.*empty"):
        tensorbake.build_target("t", config, project.folder)
    with pytest.warns(UserWarning, match="skipped 1 of 11"):
        built = tensorbake.build_target("t", project.set(on_error="skip").save(), project.folder)
    part = built[8:2:-3]
    assert isinstance(part, tensorbake.BuiltTarget) and part.labels.tolist() == [2, 1]
    np.testing.assert_array_equal([a for a, _ in part], [built[8][0], built[5][0]])


@pytest.mark.parametrize("recipe", ["smlp", "satrn", "small"])
def test_a_recipe_takes_a_pil_image_or_an_array(project, recipe, monkeypatch):
    monkeypatch.chdir(project.save().parent)
    wanted = tensorbake.apply_recipe(recipe, project.pictures[0], project.config)
    for image in (Image.open(project.pictures[0]), np.asarray(Image.open(project.pictures[0]))):
        np.testing.assert_array_equal(tensorbake.apply_recipe(recipe, image), wanted, strict=True)
    with pytest.raises(tensorbake.UserError, match="uint8 pixels"):
        tensorbake.apply_recipe(recipe, np.zeros((3, 20, 20)))


def test_a_target_that_is_kept_open_never_reads_a_later_build(project):
    built = tensorbake.open_target(project.target(batch_size="all", seed=0).bake())
    first = built[0][0]
    (project.out / "provenance.json").touch()
    np.testing.assert_array_equal(built[0][0], first)
    project.target(seed=1).bake()
    for kept in (built, built[2:], pickle.loads(pickle.dumps(built))):
        with pytest.raises(tensorbake.UserError, match="has changed since it was opened"):
            kept[0]


def test_a_missing_file_is_a_user_error_and_still_an_os_error(project):
    built = tensorbake.open_target(project.bake())
    (project.out / built.manifest[0]["file"]).unlink()
    for fail in (lambda: tensorbake.apply_recipe("smlp", "absent.png"), lambda: built[0]):
        with pytest.raises(FileNotFoundError, match=r"\.(png|bin): no such file") as caught:
            fail()
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), tensorbake.UserError)


def test_a_damaged_npy_header_is_a_user_error(project):
    built = tensorbake.open_target(project.target(format="npy").bake())
    (project.out / built.manifest[0]["file"]).write_bytes(b"\x93NUMPY\1\0\x10\0{'descr': ((((((")
    with pytest.raises(tensorbake.UserError, match=r"\.npy: damaged"):
        built[0]
