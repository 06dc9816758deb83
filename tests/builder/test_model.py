"""A target's `model`, and `init` and `import` with an ONNX file."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from onnx import helper, numpy_helper
from PIL import Image
from project import draw, identities, small_recipe

import tensorbake
from tensorbake.builder.plan.explain import closing_remarks
from tensorbake.cli import main
from tensorbake.datasets import load_dataset
from tensorbake.datasets.demo import generate
from tensorbake.errors import UserError

DECODE, RESIZE, CROP, NORMALIZE, TENSOR = small_recipe()
MASK = ("pixel_mask", "int64", ["n", 12, 12])


def save_model(path, *inputs, scale=None):
    """Each input is a name, a type and a shape. The first is quantised if there is a `scale`."""
    values = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, dtype, shape in (*inputs, ("weights", "float32", [1]))
    ]
    constants = {"weights": np.ones(1, "f4")}
    nodes = [helper.make_node("Identity", [inputs[0][0]], ["moved"])]
    if scale:
        constants |= {"s": np.float32(scale), "z": np.array(-14, inputs[0][1])}
        nodes.append(helper.make_node("DequantizeLinear", ["moved", "s", "z"], ["real"]))
    weights = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", values, [], weights)), path)
    return str(path)


def image(dtype="float32", shape=(1, 3, 12, 12)):
    return ("x", dtype, list(shape))


@pytest.mark.parametrize(
    ("inputs", "keys", "sides", "advice"),
    [
        ([image(shape=(1, 3, 24, 12))], {}, "1 x 3 x 24 x 12.*1 x 3 x 12 x 12", "`crop`"),
        ([image(shape=(1, 12, 12, 3))], {}, "12 x 12 x 3.*3 x 12 x 12", "layout: hwc"),
        ([image(shape=(1, 1, 12, 12))], {}, "1 x 1 x 12.*1 x 3 x 12", "decode.color"),
        ([image("float16")], {}, "float16.*float32", "dtype: float16"),
        ([image(shape=(8, 3, 12, 12))], {}, "8 x 3.*1 x 3", "batch_size: 8"),
        ([image(shape=(3, 12, 12))], {"batch_size": 2}, "of 3 x 12.*2 x 3", "batch_size: 1"),
        ([image(shape=(4, 3, 12, 12))], {"batch_size": 4, "tail": "short"}, "4 x 3", "tail: pad"),
        ([image()], {"recipe": [DECODE, RESIZE, TENSOR]}, "12 x 12.*x 16", "`crop`"),
        ([image(), MASK], {}, "pixel_mask.*image", "pixel_mask: {derive: valid_mask}"),
        (
            [image(), MASK],
            {"tensors": {"m": {"derive": "valid_mask", "dtype": "bool", "input": "pixel_mask"}}},
            "int64.*bool",
            "tensors.m.dtype: int64",
        ),
    ],
)
def test_a_misfit_shows_both_sides_and_the_key(project, inputs, keys, sides, advice):
    project.target(model=save_model(project.folder / "m.onnx", *inputs), **keys)
    with pytest.raises(UserError, match=f"(?s){sides}.*{advice}"):
        project.plan()


def test_tensors_that_fit_are_built_and_a_new_model_is_checked_again(project):
    model = save_model(project.folder / "m.onnx", image(shape=("n", 3, "h", 12)), MASK)
    tensors = {"pixel_mask": {"derive": "valid_mask"}, "spare": {"derive": "image_size"}}
    before = identities(project.target(batch_size=3, tensors=tensors).bake())
    assert identities(project.target(model=model).bake()) == before
    save_model(model, image("float16"), MASK)
    with pytest.raises(UserError, match="do not fit"):
        project.plan()


def test_shapes_that_planning_cannot_foresee_are_checked_before_any_output_changes(project):
    (code := project.folder / "mine.py").write_text("def f(image):\n    return image[:5, :5, 0]")
    before = identities(project.bake())
    model = save_model(project.folder / "m.onnx", image("uint8", (1, 5, 6)))
    project.target(model=model, recipe=[DECODE, {"python": {"function": f"{code}:f"}}])
    with pytest.raises(UserError, match=r"(?s)1 x 5 x 6.*1 x 5 x 5.*function"):
        project.bake()
    assert identities(project.out) == before


def test_a_quantised_input_needs_its_own_scale(project):
    model = save_model(project.folder / "m.onnx", image("int8"), scale=0.0187)
    for keys in ({"dtype": "float32"}, {"dtype": "int8", "scale": 0.02, "zero_point": -14}):
        project.target(
            model=model, recipe=[*small_recipe()[:-1], {"tensor": {"layout": "chw", **keys}}]
        )
        with pytest.raises(UserError, match=r"dtype: int8, scale: 0\.0187, zero_point: -14"):
            project.plan()


@pytest.mark.parametrize("content", [b"", b"<html>not found</html>", None])
def test_a_file_that_is_no_model(project, content):
    if content is not None:
        (project.folder / "m.onnx").write_bytes(content)
    with pytest.raises(UserError, match=r"m\.onnx.*ONNX model"):
        project.target(model=str(project.folder / "m.onnx")).plan()


def test_init_with_a_preset_and_a_quantised_model(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    save_model("m.onnx", image("int8", (4, 224, 224, 3)), scale=0.0187)
    assert main(["init", "data", "--model", "deit", "--model", "m.onnx"]) == 0
    project.config = yaml.safe_load((project.folder / "tensorbake.yaml").read_text())
    built = tensorbake.open_target(project.bake("images_bin"))
    floats = tensorbake.apply_recipe("deit", project.pictures[0]).transpose(1, 2, 0)
    wanted = (np.rint(floats / np.float32(0.0187)) - 14).clip(-128, 127).astype("i1")
    np.testing.assert_array_equal(built[0][0], wanted, strict=True)
    assert built.provenance["target"]["batch_size"] == 4


def test_init_writes_nothing_if_the_preset_does_not_fit_the_model(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    save_model("m.onnx", image("float32", (1, 3, 299, 299)))
    assert main(["init", "data", "--model", "deit", "--model", "m.onnx"]) == 1
    said = capsys.readouterr().err
    assert "3 x 299 x 299" in said and "3 x 224 x 224" in said
    assert not (project.folder / "tensorbake.yaml").exists()


def test_an_onnx_file_alone_guesses_nothing(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    save_model("m.onnx", image("int8"), scale=0.5)
    assert main(["import", "m.onnx"]) == main(["init", "data", "--model", "m.onnx"]) == 0
    shown = capsys.readouterr()
    assert "holds no mean" in shown.out and "holds no mean" in shown.err
    for text in (shown.out, (project.folder / "tensorbake.yaml").read_text()):
        assert "mean: CHOOSE" in text and "filter: CHOOSE" in text
        assert "dtype: int8, scale: 0.5, zero_point: -14" in text
    assert main(["plan"]) == 1
    assert "recipes.model[0].decode.library: replace CHOOSE" in capsys.readouterr().err


def test_exclude_keeps_calibration_images_out(project):
    draw(project.data / "bee/000.png", 50)  # It shares its name with another.
    (project.folder / "link").symlink_to(project.data)
    calibration = {"dataset": "linked", "recipe": "small", "format": "npy", "subset": {"count": 4}}
    linked = {"kind": "folder", "path": str(project.folder / "link")}
    project.set(datasets={"linked": linked}, targets={"calibration": calibration})

    def sources(name):
        return {sample.source for sample in project.plan(name).resolved.splits["train"]}

    project.target(subset={"exclude": "calibration"})
    assert len(sources("t")) == 7 and not sources("t") & sources("calibration")
    project.target(subset={"count": 3})
    assert len(sources("t")) == 3 and not sources("t") & sources("calibration")


def test_a_model_without_its_external_data(project):
    path = project.folder / "model.onnx"
    save_model(path, image("int8"), scale=(0.5, 3))
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, size_threshold=0, location="data.bin"
    )
    (project.folder / "data.bin").unlink()
    with pytest.raises(UserError, match=r"model\.onnx: its constant `\w+` cannot be read"):
        project.target(model=str(path)).plan()


def test_an_npy_file_of_another_rank_than_the_input_gets_a_warning(project):
    project.target(
        format="npy", naming="stem", model=save_model(project.folder / "m.onnx", image())
    )
    assert "`batch_axis: true`" in project.plan().resolved.notes[-1]
    assert "batch_axis" not in str(project.target(batch_axis=True).plan().resolved.notes)


def init_with(project, monkeypatch, shape, outputs, *words, kind=onnx.TensorProto.FLOAT):
    """The config that `init` writes for a model with these outputs."""
    monkeypatch.chdir(project.folder)
    ends = [helper.make_tensor_value_info(name, 1, own) for name, own in outputs.items()]
    graph = helper.make_graph([], "g", [helper.make_tensor_value_info("x", kind, shape)], ends)
    onnx.save(helper.make_model(graph), "m.onnx")
    assert main(["init", "data", "--model", "m.onnx", *words]) == 0
    return yaml.safe_load((project.folder / "tensorbake.yaml").read_text())


@pytest.mark.parametrize(
    ("axes", "words", "layout"),
    [
        (["batch", "height", "width", "num_channels"], [], "hwc"),
        (["batch", "num_channels", "height", "width"], [], "chw"),
        (["a", "b", "d", "e"], ["--model", "vit"], "chw"),
    ],
)
def test_free_axes_go_by_their_names_or_by_the_recipe(project, monkeypatch, axes, words, layout):
    config = init_with(project, monkeypatch, axes, {}, *words, kind=onnx.TensorProto.BFLOAT16)
    assert config["recipes"]["model"][-1] == {"tensor": {"layout": layout, "dtype": "bfloat16"}}


@pytest.mark.parametrize(
    ("data", "outputs", "keys"),
    [
        ("classes", {"y": [1, 3]}, {}),
        ("classes", {"y": [1, 1000]}, None),
        ("coco", {"y": [1, 8, 8400]}, {"task": "detection", "decoder": "yolov8"}),
        ("coco", {"y": [1, 25200, 9]}, {"task": "detection", "decoder": "yolov5"}),
        (
            "coco",
            {"logits": [1, 100, 6], "pred_boxes": [1, 100, 4]},
            {"task": "detection", "decoder": "detr", "class_ids": "category"},
        ),
        ("coco", {"y": [1, 84, 8400]}, None),
        ("masks", {"y": [1, 5, 224, 224]}, {"task": "segmentation", "truth": "mask"}),
    ],
)
def test_init_writes_an_evaluation_that_fits_or_else_a_comment(
    project, monkeypatch, data, outputs, keys
):
    if data != "classes":
        shutil.rmtree(project.data)
    if data == "coco":
        generate(load_dataset({"kind": "coco"}, "coco"), project.data)
    for number in range(4 * (data == "masks")):
        draw(project.data / f"images/{number}.png", number, (20, 20))
        (project.data / "masks").mkdir(exist_ok=True)
        Image.new("L", (20, 20), number).save(project.data / f"masks/{number}.png")
    config = init_with(project, monkeypatch, [1, 3, 224, 224], outputs, "--model", "vit")
    if keys is None:
        assert "evaluations" not in config
        assert "# This cannot run yet: the model gives" in Path("tensorbake.yaml").read_text()
    else:
        common = {"target": next(iter(config["targets"])), "runner": {"onnx": "m.onnx"}}
        assert config["evaluations"] == {"accuracy": common | keys}
        assert main(["plan", "accuracy"]) == 0


@pytest.mark.parametrize("numbers", [(309, 310, 281), (0, 1, 2), (1, 2, 3)])
def test_only_a_list_that_skips_numbers_is_taken_for_some_of_the_models_classes(
    project, monkeypatch, numbers
):
    draw(project.data / "ant/309.png", 20)  # The list's numbers may be the names of images too.
    (project.data / "classes.csv").write_text("name,id\nant,{}\nbee,{}\ncat,{}\n".format(*numbers))
    config = init_with(project, monkeypatch, [1, 3, 224, 224], {"y": [1, 1000]}, "--model", "vit")
    if max(numbers) > 3:
        assert config["evaluations"]["accuracy"]["classes"] == 1000
    else:
        assert "evaluations" not in config
        assert "#     classes: 1000" in Path("tensorbake.yaml").read_text()


def test_a_folder_that_ais_bench_would_refuse_is_named(project):
    project.bake()
    assert "ais_bench" not in str(closing_remarks(project.plan()))
    (project.out / "bin").chmod(0o775)
    assert closing_remarks(project.plan())[-1].endswith(f"chmod go-w {project.out / 'bin'}")
