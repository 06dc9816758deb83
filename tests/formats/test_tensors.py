import json
import pickle

import numpy as np
import pytest
from project import contents, draw, small_recipe, small_tensor

from tensorbake.errors import UserError

LABELS = [0, 0, 0, 0, 1, 1, 1, 2, 2, 2]


def tensors(project):
    return np.stack([small_tensor(path) for path in project.pictures])


@pytest.mark.parametrize("form", ["bin", "npy"])
@pytest.mark.parametrize("tail", ["pad", "repeat", "short", "drop"])
@pytest.mark.parametrize("size", [1, 4, 5, 7, "all"])
def test_batches_and_tails(project, form, tail, size):
    out = project.target(format=form, tail=tail, batch_size=size).bake()
    size = 10 if size == "all" else size
    wanted, labels, empty = tensors(project), LABELS, -10 % size
    if tail == "drop":
        wanted, labels, empty = wanted[: 10 // size * size], labels[: 10 // size * size], 0
    elif tail != "short":
        filler = wanted[-1:] if tail == "repeat" else np.zeros_like(wanted[-1:])
        wanted = np.concatenate([wanted, *[filler] * empty])
    batches = [wanted[start : start + size] for start in range(0, len(wanted), size)]

    names = [f"batch-{index:05d}.{form}" for index in range(len(batches))]
    assert list(contents(out / form)) == names
    for name, batch in zip(names, batches, strict=True):
        path = out / form / name
        found = np.load(path) if form == "npy" else np.fromfile(path, "<f4").reshape(batch.shape)
        assert found.shape == batch.shape and found.tobytes() == batch.tobytes()
    assert (
        np.load(out / "labels.npy").tolist()
        == np.reshape(labels + [-1] * empty, (-1, size)).tolist()
    )
    places = [(f"{form}/{names[i // size]}", i % size) for i in range(len(labels))]
    assert [(line["file"], line["row"]) for line in project.manifest()] == places
    assert len(json.loads((out / "provenance.json").read_text())["dropped"]) == 10 - len(labels)


@pytest.mark.parametrize("tail", ["pad", "drop"])
@pytest.mark.parametrize("size", [1, 3, 6, "all"])
def test_skipping_equals_building_without_the_bad_images(project, size, tail):
    def tensors_and_labels():
        return {k: v for k, v in contents(project.bake()).items() if k.endswith((".bin", ".npy"))}

    without = project.target(batch_size=size, tail=tail) and tensors_and_labels()
    for name in ("ant/0a", "ant/0b", "ant/0c", "ant/0d", "ant/0e", "bee/002", "cat/z"):
        (project.data / f"{name}.jpg").write_bytes(b"")
    project.set(on_error="skip")
    assert tensors_and_labels() == without


def test_own_names_have_no_batch_axis(project):
    out = project.target(format="npy", naming="name").bake()
    np.testing.assert_array_equal(
        np.load(out / "npy/000.png.npy"), tensors(project)[0], strict=True
    )


def test_names_that_agree_up_to_a_dot_are_two_outputs(project):
    for number in (1, 2):
        draw(project.data / f"ant/a.{number}.jpg", number)
    assert "would confuse a.2" in project.target(naming="stem").plan().resolved.notes[0]
    assert {"a.1.bin", "a.2.bin"} < set(contents(project.bake() / "bin"))


@pytest.mark.parametrize("keys", [{"naming": "stem"}, {"naming": "name"}, {"meta": True}])
def test_two_sources_with_one_output_name_are_refused(project, keys):
    draw(project.data / "bee/000.png", 1)
    with pytest.raises(UserError, match=r"ant/000\.png and bee/000\.png"):
        project.target(**keys).plan()


def test_mixed_shapes_in_a_batch_are_refused(project):
    uncropped = [step for step in small_recipe() if "crop" not in step]
    project.target(recipe=uncropped).bake()
    assert len({tuple(line["shape"]) for line in project.manifest()}) > 1
    with pytest.raises(UserError, match=r"batch-00000\.bin would mix shapes or types\n  ant/000"):
        project.target(batch_size=4).bake()


def test_meta(project):
    draw(project.data / "ant/000.png", 1, (32, 64))
    meta = pickle.loads((project.target(meta=True).bake() / "meta/000.pk").read_bytes())
    assert meta == {"img_shape": (12, 12, 3), "scale_factor": 0.5, "ori_shape": (32, 64, 3)}


def test_a_flat_folder_has_no_labels(project):
    out = project.bake(pictures=str(project.data / "ant"))
    assert not (out / "labels.npy").exists()
    assert [line["label"] for line in project.manifest()] == [None] * 4


def test_runner_lists(project):
    recipe = small_recipe()
    recipe[2]["crop"]["width"] = 10
    out = project.target(recipe=recipe, naming="stem", lists=["val_label", "info", "paths"]).bake()
    assert (out / "val_label.txt").read_text().splitlines()[3:5] == ["009.png 0", "001.png 1"]
    assert (out / "inputs.info").read_text().splitlines()[1] == f"1 {out}/bin/003.bin 10 12"
    assert (out / "inputs.txt").read_text().splitlines()[1] == f"{out}/bin/003.bin"
    assert not (project.target(lists=[]).bake() / "inputs.txt").exists()


def test_aipp_settings_complete_a_uint8_recipe(project):
    aipp = {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4], "crop": {"height": 12, "width": 12}}
    with pytest.raises(UserError, match="uint8"):
        project.target(aipp=aipp).plan()
    draw(project.data / "ant/000.png", 1, (30, 30))
    recipe = small_recipe(layout="hwc", dtype="uint8")
    recipe[2]["crop"] |= {"height": 16, "width": 16}
    out = project.target(recipe=recipe[:3] + recipe[4:]).bake()

    lines = (out / "aipp.config").read_text().splitlines()[1:-1]
    chip = {key.strip(): value for key, value in (line.split(": ") for line in lines)}
    pixels = np.fromfile(out / "bin/batch-00000.bin", np.uint8)
    pixels = pixels.reshape(int(chip["src_image_size_h"]), int(chip["src_image_size_w"]), 3)
    top, left = int(chip["load_start_pos_h"]), int(chip["load_start_pos_w"])
    pixels = pixels[top : top + int(chip["crop_size_h"]), left : left + int(chip["crop_size_w"])]
    low, gain = ([float(chip[f"{k}_chn_{i}"]) for i in range(3)] for k in ("min", "var_reci"))
    on_chip = ((pixels - low) * gain).transpose(2, 0, 1)
    np.testing.assert_allclose(on_chip, tensors(project)[0], atol=1e-6)
