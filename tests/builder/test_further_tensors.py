"""Several tensors for a sample, and several samples for a source."""

import json

import numpy as np
import pytest
from PIL import Image
from project import contents, draw, identities, jpeg_recipe, small_recipe, small_tensor

import tensorbake
from tensorbake.cli import main
from tensorbake.errors import UserError

DECODE, RESIZE, CROP, NORMALIZE, TENSOR = small_recipe()
FLIP = {"flip": {"axis": "horizontal"}}
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}
TILES = {"tiles": {"height": 16, "width": 20, "stride": 12}}
LETTERBOX = [
    DECODE,
    {"resize": {"fit": {"height": 10, "width": 10}, "filter": "pillow-box", "rounding": "floor"}},
    {"pad": {"height": 12, "width": 14, "align": "center", "value": 255}},
    BYTES,
]
TENSORS = {
    "mirrored": {"recipe": [DECODE, RESIZE, CROP, FLIP, NORMALIZE, TENSOR]},
    "small": {"recipe": LETTERBOX},
    "mask": {"source": "mask", "recipe": "small"},
    "valid": {"derive": "valid_mask", "dtype": "int64"},
}


def mask_of(project, source):
    return project.data / "masks" / source.replace("/", "-")


@pytest.fixture
def masked(project):
    for number, path in enumerate(project.pictures):
        draw(mask_of(project, f"{path.parent.name}/{path.name}"), 100 + number)
    replace = {f"{name}/": f"masks/{name}-" for name in ("ant", "bee", "cat")}
    keys = {"include": "???/*.png", "partners": {"mask": {"replace": replace}}}
    return project.set(datasets={"pictures": keys}, cache_dir=str(project.folder / "cache"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"naming": "stem"},
        {"batch_size": 4, "tail": "repeat"},
        {"format": "npy", "batch_size": 3},
        {"format": "ofrecord", "parts": 2},
    ],
)
def test_every_format_holds_them(masked, keys, capsys):
    out = masked.target(tensors=TENSORS, **keys).bake(cores=2)
    built = tensorbake.open_target(out)
    assert len(built) == 10
    for place, line in enumerate(built.manifest):
        sample, path = built.sample(place), masked.data / line["source"]
        wanted = {
            "image": small_tensor(path),
            "mirrored": small_tensor(path)[..., ::-1],
            "small": tensorbake.apply_recipe(LETTERBOX, path),
            "mask": small_tensor(mask_of(masked, line["source"])),
            "valid": np.ones((12, 12), np.int64),
        }
        assert sample.keys() == wanted.keys()
        for name, array in wanted.items():
            np.testing.assert_array_equal(sample[name], array, strict=True)
        if "format" not in keys:
            assert line["tensors"]["mask"]["file"] == line["file"].replace("bin/", "mask/")
    assert contents(out) == masked.clean_build()
    assert main(["verify", str(out)]) == main(["preview", str(out)]) == 0
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_caching_is_by_tensor(masked):
    assert masked.target(naming="stem", tensors=TENSORS).snakemake().decoded == 20
    before = identities(masked.out)
    draw(mask_of(masked, "bee/004.png"), 999)
    assert masked.snakemake().decoded == 1
    after = identities(masked.out)
    assert [name for name in after if "/" in name and before[name] != after[name]] == [
        "mask/004.bin"
    ]
    masked.target(tensors={"mask": None}).bake()
    assert contents(masked.out) == masked.clean_build() and not (masked.out / "mask").exists()


def test_a_sample_with_a_bad_part_is_bad_as_a_whole(masked):
    mask_of(masked, "ant/000.png").unlink()
    mask_of(masked, "bee/001.png").write_bytes(b"")
    with pytest.raises(UserError, match=r"bee/001\.png +its `mask`, masks/bee-001\.png: empty"):
        masked.target(naming="stem", tensors=TENSORS).bake()
    out = masked.set(on_error="skip").bake()
    assert {len(list((out / name).iterdir())) for name in ("bin", *TENSORS)} == {8}
    assert len(tensorbake.open_target(masked.target(tensors={"mask": None}).bake())) == 10


# A source of 20 by 40 becomes 5 by 8, and lies at row 3 and column 2 of a tensor of 11 by 13.
SQUEEZED = [
    DECODE,
    {"resize": {"exact": {"height": 5, "width": 8}, "filter": "pillow-box"}},
    {"pad": {"height": 11, "width": 13, "align": "center", "value": 255}},
    BYTES,
]
VALID = np.outer([0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0])
DERIVED = [
    ("valid_mask", {}, VALID, "int64"),
    ("valid_mask", {"dtype": "bool", "invert": True}, 1 - VALID, "bool"),
    ("valid_mask", {"stride": 2}, np.outer([0, 0, 1, 1, 0, 0], [0, 1, 1, 1, 1, 0, 0]), "int64"),
    ("valid_mask", {"stride": 3}, np.outer([0, 1, 1, 0], [0, 1, 1, 1, 0]), "int64"),
    ("valid_mask", {"stride": 7, "invert": True, "dtype": "uint8"}, [[1, 1], [1, 0]], "uint8"),
    ("scale_factor", {}, [0.2, 0.25], "float32"),
    ("scale_factor", {"axes": "yx", "dtype": "float64"}, [0.25, 0.2], "float64"),
    ("scale_factor", {"axes": "xyxy", "dtype": "float16"}, [0.2, 0.25] * 2, "float16"),
    ("image_size", {}, [5, 8], "int64"),
    ("image_size", {"axes": "xxy", "dtype": "int32"}, [8, 8, 5], "int32"),
    ("source_size", {}, [20, 40], "int64"),
    ("source_size", {"axes": "xy", "dtype": "float32"}, [40, 20], "float32"),
    ("label", {}, 7, "int64"),
    ("label", {"dtype": "uint8"}, 7, "uint8"),
]


@pytest.mark.parametrize(("derive", "keys", "wanted", "dtype"), DERIVED)
def test_derived_tensors(project, derive, keys, wanted, dtype):
    draw(project.data / "ant/000.png", 1, (20, 40))
    project.target(recipe=SQUEEZED, label_offset=7, tensors={"own": {"derive": derive, **keys}})
    sample = tensorbake.open_target(project.bake()).sample(0)
    np.testing.assert_array_equal((sample["image"] != 255).any(axis=2), VALID)
    np.testing.assert_array_equal(sample["own"], np.array(wanted, dtype), strict=True)


def test_a_further_tensor_may_lie_beside_the_main_one(masked):
    tensors = {
        "mirrored": TENSORS["mirrored"] | {"folder": "bin", "naming": "{index}_flip"},
        "mask": TENSORS["mask"] | {"naming": "stem"},
    }
    out = masked.target(naming="{index}", tensors=tensors).bake()
    assert {"bin/0.bin", "bin/0_flip.bin", "mask/ant-000.bin"} < contents(out).keys()
    np.testing.assert_array_equal(
        tensorbake.open_target(out).sample(0)["mirrored"],
        small_tensor(masked.pictures[0])[..., ::-1],
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tensors": {"m": {"source": "masks", "recipe": "small"}}}, "Did you mean `mask`"),
        ({"tensors": {"bin": {"recipe": "small"}}}, "would be used twice"),
        ({"tensors": {"labels.npy": {"recipe": "small"}}}, "which tensorbake writes"),
        ({"tensors": {"t": {"recipe": [DECODE, TILES, TENSOR]}}}, "needs them too"),
        ({"tensors": {"s": {"derive": "scale_factor", "dtype": "int64"}}}, "needs a float type"),
        ({"tensors": TENSORS, "format": "convnet", "recipe": jpeg_recipe()}, "takes no `tensors`"),
    ],
)
def test_tensors_that_cannot_work_are_refused(masked, keys, message):
    with pytest.raises(UserError, match=message):
        masked.target(**keys).plan()


def tiles_of(path):
    pixels = np.asarray(Image.open(path))
    tops, lefts = (
        sorted({min(start, length - size) for start in range(0, length - size + 12, 12)})
        for length, size in zip(pixels.shape, (16, 20), strict=False)
    )
    return [(t, left, pixels[t : t + 16, left : left + 20]) for t in tops for left in lefts]


SAME_SIZE = {"resize": {"exact": {"height": 16, "width": 20}, "filter": "pillow-box"}}


@pytest.mark.parametrize("recipe", [[DECODE, TILES, BYTES], [DECODE, TILES, SAME_SIZE, BYTES]])
@pytest.mark.parametrize(
    "keys",
    [
        {"naming": "{stem}_{tile}_{top}_{left}"},
        {"naming": "batch"},
        {"batch_size": 7, "tail": "short"},
        {"batch_size": 40},
        {"format": "npy", "batch_size": "all"},
    ],
)
@pytest.mark.slow
def test_each_tile_is_a_sample(project, recipe, keys):
    wanted = [(path, *tile) for path in project.pictures for tile in tiles_of(path)]
    (project.data / "bee/002.png").write_bytes(b"")
    project.set(on_error="skip").target(recipe=recipe, tensors={"whole": {"recipe": "small"}})
    built = tensorbake.open_target(project.target(**keys).bake(cores=2))
    assert len(built) == len(wanted) > 40
    for place, (path, top, left, pixels) in enumerate(wanted):
        line, sample = built.manifest[place], built.sample(place)
        assert (project.data / line["source"], line["top"], line["left"]) == (path, top, left)
        np.testing.assert_array_equal(sample["image"], pixels)
        np.testing.assert_array_equal(sample["whole"], small_tensor(path))
        box = built.boxes_to_source(place, [0, 0, 20, 16])
        assert box.tolist() == [left, top, left + 20, top + 16]
    assert contents(project.out) == project.clean_build()


def test_tiles_that_a_short_batch_drops_are_listed(project):
    out = project.target(recipe=[DECODE, TILES, BYTES], batch_size=17, tail="drop").bake()
    count = sum(len(tiles_of(path)) for path in project.pictures)
    assert len(json.loads((out / "provenance.json").read_bytes())["dropped"]) == count % 17 > 0
    assert len(tensorbake.open_target(out)) == count - count % 17


def test_tiles_need_names_of_their_own_and_masks_that_agree(masked):
    with pytest.raises(UserError, match="would be used twice"):
        masked.target(recipe=[DECODE, TILES, BYTES], naming="stem").bake()
    assert not masked.out.exists()
    masked.target(
        naming="batch", tensors={"m": {"source": "mask", "recipe": [DECODE, TILES, BYTES]}}
    )
    with pytest.raises(UserError, match=r"`m` has \d+ tiles, and the image has"):
        masked.bake()


@pytest.mark.slow
def test_without_a_cache_no_pixels_are_kept(project):
    wanted = project.set(cache_dir=str(project.folder / "cache")).clean_build()
    assert project.target(cache=False).snakemake().decoded == 10
    assert contents(project.out) == wanted
    assert not list(project.folder.rglob("*.pack")) and not project.plan().stale


@pytest.mark.parametrize("keys", [{"batch_size": 4}, {"format": "npy"}, {"format": "webdataset"}])
def test_labels_as_a_tensor_follow_the_labels(project, keys):
    project.target(tensors={"label": {"derive": "label", "dtype": "int32"}}, **keys).bake()
    built = tensorbake.open_target(project.target(label_offset=5).bake())
    assert set(built.labels) == {5, 6, 7}
    for place, label in enumerate(built.labels):
        np.testing.assert_array_equal(built.sample(place)["label"], np.int32(label), strict=True)
    assert main(["preview", str(project.out)]) == 0


@pytest.mark.parametrize(("dtype", "offset"), [("uint8", 254), ("bool", 0), ("float16", 2047)])
def test_a_label_that_its_type_cannot_hold_is_refused(project, dtype, offset):
    project.target(tensors={"label": {"derive": "label", "dtype": dtype}}, label_offset=offset)
    with pytest.raises(UserError, match=f"{dtype} cannot hold the label {offset + 2}"):
        project.plan()


def test_a_list_names_further_tensors_and_partners(masked):
    lists = [{"file": "all.txt", "line": "{path} {path_valid} {partner_mask}"}]
    out = masked.target(tensors={"valid": TENSORS["valid"]}, naming="stem", lists=lists).bake()
    first = (out / "all.txt").read_text().splitlines()[0]
    assert first == f"{out}/bin/000.bin {out}/valid/000.bin masks/ant-000.png"
    with pytest.raises(UserError, match="has no `partner_masks`"):
        masked.target(lists=[{"file": "all.txt", "line": "{partner_masks}"}]).bake()
