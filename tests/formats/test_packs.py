"""`webdataset`, `tfrecord` and `images`, and the `png` step."""

import io
import struct
import sys
import tarfile

import numpy as np
import pytest
from input_files import write
from PIL import Image
from project import contents, draw, jpeg_recipe, small_recipe, small_tensor

import tensorbake
from tensorbake.errors import UserError

PNG = {"png": {}}
FURTHER = {
    "whole": {"recipe": [small_recipe()[0], PNG]},
    "floats": {"recipe": "small"},
    "size": {"derive": "source_size", "dtype": "int64"},
}
FORMS = [
    {"format": "webdataset", "samples_per_shard": 3},
    {"format": "tfrecord", "parts": 3},
    {"format": "images"},
]


def members(*shards):
    found = {}
    for shard in shards:
        with tarfile.open(shard) as tar:
            found |= {entry.name: tar.extractfile(entry).read() for entry in tar}
    return found


def with_table(project, labels, name="label"):
    paths = [path.relative_to(project.data) for path in project.pictures if path.suffix == ".png"]
    rows = "".join(f"{path},{label}\n" for path, label in zip(paths, labels, strict=False))
    table = write(project.data / "x.csv", f"path,{name}\n{rows}")
    return project.set(datasets={"pictures": {"kind": "table", "path": str(table)}})


@pytest.mark.parametrize("keys", FORMS)
def test_further_tensors_whatever_the_cores(keys, project):
    out = project.target(**keys, recipe=jpeg_recipe(), tensors=FURTHER).bake(cores=2)
    assert contents(out) == project.clean_build()
    built = tensorbake.open_target(out)
    for place, line in enumerate(built.manifest):
        sample, path = built.sample(place), project.data / line["source"]
        assert sample["image"].shape == (16, 16, 3)
        np.testing.assert_array_equal(sample["whole"], Image.open(path))
        np.testing.assert_array_equal(sample["floats"], small_tensor(path))
        assert sample["size"].tolist() == list(Image.open(path).size[::-1])


@pytest.mark.parametrize("keys", FORMS)
def test_tiles_and_skipped_samples(keys, project):
    write(project.data / "ant/empty.png", b"")
    tiles = {"tiles": {"height": 8, "width": 8, "stride": 8}}
    project.set(on_error="skip").target(**keys, recipe=[*jpeg_recipe()[:3], tiles, PNG])
    assert len({array.tobytes() for array, _ in tensorbake.open_target(project.bake())}) == 40


def test_shards(project):
    out = project.target(format="webdataset", samples_per_shard=4, tensors=FURTHER).bake()
    shards = sorted((out / "train").iterdir())
    assert [shard.name for shard in shards] == [f"shard-00000{n}.tar" for n in range(3)]
    found, first = members(*shards), tarfile.TarInfo("000000000.npy")
    first.size = len(found[first.name])
    assert shards[0].read_bytes()[:512] == first.tobuf()
    suffixes = ["npy", "floats.npy", "size.npy", "whole.png", "cls"]
    assert list(found) == [f"{key:09d}.{suffix}" for key in range(10) for suffix in suffixes]
    for key, line in enumerate(project.manifest()):
        tensor = np.load(io.BytesIO(found[f"{key:09d}.npy"]))
        np.testing.assert_array_equal(tensor, small_tensor(project.data / line["source"]))
        assert found[f"{key:09d}.cls"] == b"%d" % "abc".index(line["source"][0])


def test_shards_are_a_dataset_too(project):
    with_table(project, ["caf\xe9", "007"], "caption")
    out = project.target(format="webdataset", recipe=[small_recipe()[0], PNG], order="list").bake()
    project.set(datasets={"shards": {"kind": "webdataset", "path": str(out)}})
    project.set(targets={"u": {"dataset": "shards", "recipe": "small", "format": "npy"}})
    built = tensorbake.open_target(project.bake("u"))
    assert [line["text"] for line in built.manifest] == ["caf\xe9", "007"]
    np.testing.assert_array_equal(built[1][0], small_tensor(project.pictures[1]))


@pytest.mark.parametrize("name", ["webdataset", "tfrecord"])
def test_only_training_is_shuffled(name, project):
    for number in range(6):
        draw(project.data.with_name("splits") / f"val/ant/{number}.png", number)
    project.data.rename(project.data.with_name("splits") / "train")
    project.set(datasets={"pictures": {"path": str(project.data.with_name("splits"))}})

    def orders(**keys):
        project.target(format=name, **keys).bake()
        sources = [line["source"] for line in project.manifest()]
        assert sources[10:] == sorted(sources[10:]) and len(sources) == 16
        return sources[:10]

    first = orders()
    assert sorted(first) == orders(order="list") != first
    assert orders(order="class", seed=0) == first != orders(seed=1)


def test_one_shuffled_array_to_train_on(project):
    out = project.target(format="npy", batch_size="all", seed=5).bake()
    sources = [line["source"] for line in project.manifest()]
    assert sources != sorted(sources)
    expected = [small_tensor(project.data / source) for source in sources]
    np.testing.assert_array_equal(np.load(out / "npy/batch-00000.npy", mmap_mode="r"), expected)
    assert np.load(out / "labels.npy")[0].tolist() == ["abc".index(one[0]) for one in sources]


def test_ofrecords_folder_for_validation(project):
    keys = {"dataset": "imagenet", "split": "val", "format": "ofrecord", "recipe": jpeg_recipe()}
    assert (project.target(**keys).bake() / "val/part-00000").exists()
    out = project.target(split_folders={"val": "validation"}).bake()
    assert [name for name in contents(out) if "part" in name] == ["validation/part-00000"]
    assert tensorbake.open_target(out)[23][0].shape == (16, 16, 3)


# What TFRecordWriter of TensorFlow 2.22.0 wrote for this Example, serialised deterministically.
TENSORFLOWS = (
    "8500000000000000e98acc590a82010a1b0a11696d6167652f636c6173732f6c6162656c12061a040a02ac020a18"
    "0a0b696d6167652f647479706512090a070a0575696e74380a180a0d696d6167652f656e636f64656412070a050a"
    "036162630a170a0c696d6167652f666f726d617412070a050a037261770a160a0b696d6167652f73686170651207"
    "1a050a03010301f6072079"
)


def test_a_record_has_tensorflows_bytes(project):
    Image.frombytes("L", (3, 1), b"abc").save(project.pictures[0])
    recipe = [
        {"decode": {"library": "pillow", "exif": "ignore", "color": "gray"}},
        {"tensor": {"layout": "hwc", "dtype": "uint8"}},
    ]
    out = with_table(project, [300]).target(format="tfrecord", recipe=recipe).bake()
    assert (out / "train/part-00000.tfrecord").read_bytes() == bytes.fromhex(TENSORFLOWS)


def test_tfrecord_names_its_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    assert "'.[tfrecord]'" in project.target(format="tfrecord").plan().resolved.notes[0]
    with pytest.raises(UserError, match=r"pip install '\.\[tfrecord\]'"):
        project.bake()


def test_class_folders(project):
    out = project.target(format="images", recipe=jpeg_recipe(), tensors=FURTHER).bake()
    assert {"images/bee/001.jpg", "whole/bee/001.png", "size/bee/001.npy"} < set(contents(out))
    assert Image.open(out / "images/bee/001.jpg").format == "JPEG"
    assert not project.plan().resolved.notes
    assert (
        "give `ant` the label 0, and not 1"
        in project.target(label_offset=1).plan().resolved.notes[0]
    )
    draw(project.data / "bee/more/001.png", 0)
    with pytest.raises(UserError, match="would be used twice"):
        project.plan()
    assert "images/bee/05.jpg" in contents(project.target(naming="{index:02d}").bake())
    with pytest.raises(UserError, match="end the recipe with `jpeg` or `png`"):
        project.target(recipe="small").plan()


def test_any_class_makes_a_plain_folder(project):
    with_table(project, ["../up", "/a/airfield"]).target(format="images", recipe=jpeg_recipe())
    folders = (project.bake() / "images").iterdir()
    assert sorted(folder.name for folder in folders) == ["_._up", "_a_airfield"]
    with pytest.raises(UserError, match="would share the folder a_b"):
        with_table(project, ["a/b", "a_b"]).plan()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_png_keeps_every_value(dtype, channels, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    values = (np.arange(6 * 5 * channels).reshape(6, 5, channels) * 701).astype(dtype)
    code = f"import numpy\ndef make(data): return numpy.array({values.tolist()}, '{dtype}')"
    write(project.folder / "mine.py", code)
    recipe = [{"python": {"function": "mine.py:make", "takes": "bytes"}}, PNG]
    project.target(format="images", recipe=recipe, subset={"first": 1})
    if dtype == "float32":
        with pytest.raises(UserError, match=r"uint8 or uint16, not \d of float32"):
            project.bake()
        return
    out = project.bake()
    np.testing.assert_array_equal(tensorbake.open_target(out)[0][0], values, strict=True)
    data = (out / "images/ant/000.png").read_bytes()
    assert struct.unpack_from(">IIBB", data, 16) == (5, 6, 8 * values.itemsize, channels - 1)
    # Pillow reads only the upper half of 16-bit colours.
    shift = 8 * (dtype == "uint16" and channels == 3)
    np.testing.assert_array_equal(np.atleast_3d(Image.open(io.BytesIO(data))), values >> shift)


def test_png_shows_true_colours_and_refuses_floats(project):
    decode = {"decode": {"library": "opencv", "exif": "ignore", "color": "bgr"}}
    out = project.target(format="images", recipe=[decode, PNG]).bake()
    written, source = (Image.open(top / "ant/000.png") for top in (out / "images", project.data))
    np.testing.assert_array_equal(written, source)
    with pytest.raises(UserError, match="has made them floats"):
        project.target(recipe=[*small_recipe()[:4], PNG]).plan()


@pytest.mark.parametrize("name", ["webdataset", "tfrecord", "images", "ofrecord"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_masks_and_other_types(dtype, name, project):
    mask = (np.arange(30).reshape(5, 6) * 701).astype(dtype)
    Image.fromarray(mask).save(project.pictures[0])
    decode = {"decode": {"library": "pillow", "exif": "ignore", "color": "index"}}
    tensors = {
        "long": {"recipe": [decode, {"tensor": {"layout": "hw", "dtype": "int64"}}]},
        "half": {"recipe": small_recipe(dtype="bfloat16")},
    }
    project.target(format=name, recipe=[decode, PNG], tensors=tensors, subset={"first": 1})
    sample = tensorbake.open_target(project.bake()).sample(0)
    np.testing.assert_array_equal(sample["image"][..., 0], mask, strict=True)
    np.testing.assert_array_equal(sample["long"], mask.astype(np.int64), strict=True)
    np.testing.assert_allclose(
        sample["half"], small_tensor(project.pictures[0]), 2**-8, strict=True
    )
