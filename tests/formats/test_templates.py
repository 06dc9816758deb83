"""Templates for file names and list lines."""

import json
import pickle

import numpy as np
import pytest
from project import contents, draw, small_recipe, small_tensor

import tensorbake
from tensorbake.errors import UserError
from tensorbake.formats._npy_header import npy_header


@pytest.fixture
def project(project):
    draw(project.data / "ant/000.png", 0, (30, 40))
    return project


@pytest.mark.parametrize(
    ("keys", "first", "last"),
    [
        ({"naming": "input_{index:05d}"}, "input_00000.bin", "input_00009.bin"),
        ({"naming": "{number}", "batch_size": 4}, "1.bin", "3.bin"),
        ({"naming": "{folder}/{stem}"}, "ant/000.bin", "cat/008.bin"),
        ({"naming": "{class}_{label:02d}_{name}", "suffix": ".raw"}, "ant_00_000.png.raw", None),
        ({"naming": "{height}x{width}/{tensor_width}-{stem}"}, "30x40/12-000.bin", None),
        ({"naming": "{{{stem}}} $(x)"}, "{000} $(x).bin", None),
        ({"naming": "all", "batch_size": "all"}, "all.bin", "all.bin"),
    ],
)
def test_names(project, keys, first, last):
    project.bake()
    project.target(**keys)
    built = tensorbake.open_target(project.bake())
    assert built.manifest[0]["file"] == f"bin/{first}"
    assert last is None or built.manifest[-1]["file"] == f"bin/{last}"
    np.testing.assert_array_equal([a for a, _ in built], list(map(small_tensor, project.pictures)))
    assert contents(project.out) == project.clean_build()


def test_subfolders_go_with_their_files(project):
    project.target(naming="{folder}/deep/{stem}", meta=True).bake()
    assert pickle.loads((project.out / "meta/ant/deep/000.pk").read_bytes())["ori_shape"][0] == 30
    project.target(naming="stem", meta=False).bake()
    assert [path.name for path in project.out.rglob("*") if path.is_dir()] == ["bin"]
    flat = project.target(naming="{folder}/{stem}").bake(pictures=str(project.data / "ant"))
    assert (flat / "bin/000.bin").exists()


def test_numbers_close_up_over_a_skipped_image(project):
    (project.data / "ant/001.png").write_bytes(b"")
    project.set(on_error="skip").target(naming="{index}_{stem}").bake()
    assert [line["file"] for line in project.manifest()[:2]] == ["bin/0_000.bin", "bin/1_003.bin"]


@pytest.mark.parametrize(
    ("naming", "message"),
    [
        ("{class}", "would be used twice"),
        ("../{stem}", "outside its folder"),
        ("/tmp/{stem}", "an empty part"),
        ("{stem:>255}", "too long"),
        ("{stem:>999999999}", "cannot be formatted"),
        ("{stem:05d}", "cannot be formatted"),
        ("{stem!r}", "cannot be formatted"),
        ("{stem.__class__}", "unknown field"),
        ("{stem[0]}", "unknown field"),
        ("{0}", "unknown field"),
        ("{indx}", "Did you mean `index`"),
        ("{stem", "Write a brace"),
        ("{text}", r"ant/000\.png has no `text`"),
        ("{stem}_{top}", "has no `tiles`"),
        ("stems", "Did you mean `stem`"),
    ],
)
def test_a_bad_name_is_refused_at_planning(project, naming, message):
    with pytest.raises(UserError, match=message):
        project.target(naming=naming).plan()


def test_lists(project):
    own = [
        {"file": "labels.txt", "line": "{index} {file}:{label} {source} {width}"},
        {"file": "ids.json", "line": "{label}", "header": "[", "separator": ",", "footer": "]"},
    ]
    project.target(naming="{class}/{number}").bake()
    assert not project.target(lists=["val_label", "source_info", *own]).plan().to_emit
    out = project.bake()
    first = {
        name: (out / name).read_text().splitlines()[0]
        for name in contents(out)
        if "/" not in name and name != "labels.npy"
    }
    assert first["labels.txt"] == "0 ant/1.bin:0 ant/000.png 40"
    assert first["sources.info"] == f"0 {out}/bin/ant/1.bin 40 30"
    assert first["val_label.txt"] == "ant/1.bin 0"
    assert (
        json.loads((out / "ids.json").read_bytes()) == np.load(out / "labels.npy").ravel().tolist()
    )


@pytest.mark.parametrize("name", ["../x.txt", "labels.npy", "bin", "manifest.jsonl", ".."])
def test_a_list_cannot_take_another_files_name(project, name):
    with pytest.raises(UserError, match=r"is taken|outside"):
        project.target(lists=[{"file": name, "line": "{file}"}]).plan()


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"lists": ["val_label"], "batch_size": 2}, "these are batches"),
        ({"lists": ["info"], "format": "npy"}, "reads raw tensors"),
        ({"lists": ["paths"], "format": "npy", "recipe": small_recipe(layout="hwc")}, "RKNN"),
        ({"lists": ["paths"], "tensors": {"m": {"derive": "valid_mask"}}}, "only the main tensor"),
        ({"lists": ["paths", "val_label"], "format": "npy"}, None),
    ],
)
def test_a_list_that_cannot_serve_its_runner(project, keys, warning):
    notes = "\n".join(project.target(**keys).plan().resolved.notes)
    assert warning in notes if warning else not notes


@pytest.mark.parametrize(
    ("keys", "shape"),
    [
        ({"naming": "stem"}, (3, 12, 12)),
        ({"naming": "stem", "batch_axis": True}, (1, 3, 12, 12)),
        ({"naming": "{index}"}, (3, 12, 12)),
        ({"naming": "batch"}, (1, 3, 12, 12)),
        ({"naming": "batch", "batch_axis": False}, (3, 12, 12)),
    ],
)
def test_the_batch_axis(project, keys, shape):
    out = project.target(format="npy", **keys).bake()
    assert np.load(out / project.manifest()[0]["file"]).shape == shape


@pytest.mark.parametrize("shape", [(), (1,), (50_000, 1), (7, 3, 224, 224), (1,) * 14, (1,) * 15])
def test_the_npy_header_is_numpys(shape, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(shape, "u1"))
    assert (tmp_path / "a.npy").read_bytes().startswith(npy_header(shape, "|u1"))


def test_a_seed_shuffles_one_file_to_train_on(project):
    out = project.target(format="npy", batch_size="all", seed=1).bake()
    sources = [line["source"] for line in project.manifest()]
    assert sources != sorted(sources)
    wanted = [small_tensor(project.data / source) for source in sources]
    np.testing.assert_array_equal(np.load(out / "npy/batch-00000.npy", mmap_mode="r"), wanted)
    labels = [("ant", "bee", "cat").index(source[:3]) for source in sources]
    assert np.load(out / "labels.npy").tolist() == [labels]


def test_a_list_says_where_the_picture_lies(project):
    decode, *_, tensor = small_recipe()
    fit = {"fit": {"height": 20, "width": 20}, "filter": "pillow-box", "rounding": "floor"}
    steps = [decode, {"resize": fit}, {"pad": {"height": 20, "width": 24, "align": "center"}}]
    line = "{pad_top} {pad_right} {picture_height} {scale_factor:.3f} {scale_y} {offset_x:g}"
    out = project.target(recipe=[*steps, tensor], lists=[{"file": "pads", "line": line}]).bake()
    lines = (out / "pads").read_text().splitlines()
    assert lines[0] == "2 2 15 0.500 0.5 2"
    assert [int(line.split()[1]) for line in lines] == [
        line["padding"]["right"] for line in project.manifest()
    ]
    with pytest.raises(UserError, match="`pad_top` needs a recipe of built-in steps"):
        project.target(recipe=[decode, {"python": {"function": "numpy:flip"}}, tensor]).plan()


def test_the_fields_of_a_box(project):
    root = project.folder / "coco"
    draw(root / "val2017/7.jpg", 0, (30, 40))
    (root / "annotations").mkdir()
    (root / "annotations/instances_val2017.json").write_text(
        json.dumps({"images": [{"id": 7, "file_name": "7.jpg"}], "annotations": []})
    )
    found = [{"image_id": 7, "category_id": 3, "bbox": [1.5, 2, 10, 20], "score": 0.25}]
    (project.folder / "found.json").write_text(json.dumps(found))
    keys = {"path": str(root), "samples": "boxes", "detections": str(project.folder / "found.json")}
    line = (
        "{image_id} {category_id:02d} {score:.3f} {box_x:g} {box_y:g} {box_width:g} {box_height:g}"
    )
    project.set(datasets={"coco": keys})
    out = project.target(dataset="coco", lists=[{"file": "boxes.txt", "line": line}]).bake()
    assert (out / "boxes.txt").read_text() == "7 03 0.250 1.5 2 10 20\n"
