"""`tensorbake export`, as a user runs it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from PIL import Image
from project import small_recipe, small_tensor
from scoring import save_linear_model

from tensorbake.cli import main
from tensorbake.export import resampling


@pytest.fixture
def export(project, monkeypatch, capsys):
    """Gives what was printed, or the error."""
    monkeypatch.chdir(project.folder)

    def run(*words):
        project.save()
        status = main(["export", *map(str, words), "--onnx", "out.onnx"])
        said = capsys.readouterr()
        assert (project.folder / "out.onnx").exists() == (status == 0)
        return said.err if status else said.out

    return run


def outputs_for(path):
    session = onnxruntime.InferenceSession("out.onnx")
    assert [one.name for one in session.get_inputs()] == ["image"]
    found = session.run(None, {"image": np.asarray(Image.open(path))})
    return dict(zip((one.name for one in session.get_outputs()), found, strict=True))


@pytest.mark.slow
def test_a_target_is_checked_on_its_own_images(project, export):
    said = export("t")
    assert "10 of 10 images of the target gave equal bytes" in said
    assert "Pillow's" in said and "the order RGB. Ignore the EXIF orientation." in said
    project.bake()
    found, line = outputs_for(project.pictures[0]), project.manifest()[0]
    assert list(found) == ["tensor", "scale", "offset"]
    assert found["tensor"].shape == (1, 3, 12, 12)
    assert found["tensor"].tobytes() == (project.out / line["file"]).read_bytes()
    for name in ("scale", "offset"):
        assert found[name].tolist() == [np.float32([line[name]["x"], line[name]["y"]]).tolist()]


@pytest.mark.slow
def test_a_graph_that_differs_is_not_written(export, monkeypatch):
    monkeypatch.setattr(resampling, "PILLOW_BITS", 10)
    assert "the graph's bytes differ from the recipe's" in export("small")


@pytest.mark.slow
def test_an_approximation_reports_its_deviation(export):
    assert "deviation is" in export("small", "--approximate")
    assert "Resize" in {node.op_type for node in onnx.load("out.onnx").graph.node}


@pytest.mark.slow
@pytest.mark.parametrize("opset", [11, 13, 17])
def test_with_a_model(project, export, opset):
    weights = np.float32(np.random.default_rng(0).normal(size=(3, 5)))
    save_linear_model("model.onnx", weights, batch="N")
    model = onnx.load("model.onnx")
    model.opset_import[0].version = opset
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0, location="w.bin")
    assert "warning" not in export("small", "--model", "model.onnx")
    (project.folder / "w.bin").unlink()
    found = outputs_for(project.pictures[1])
    assert list(found) == ["scores", "scale", "offset"]
    expected = small_tensor(project.pictures[1]).mean((1, 2)) @ weights
    np.testing.assert_allclose(found["scores"][0], expected, 1e-4, 1e-5)


@pytest.mark.slow
def test_a_model_with_two_inputs_and_our_names(project, export):
    def value(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [helper.make_node("Mul", ["image", "valid"], ["scale"])]
    inputs = [value("image", 3, 12, 16), value("valid", 1, 12, 16)]
    graph = helper.make_graph(nodes, "masked", inputs, [value("scale", 3, 12, 16)])
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), "model.onnx")
    *steps, tensor = small_recipe()
    project.target(recipe=[*steps, {"pad": {"width": 16, "align": "top-left", "value": 9}}, tensor])
    assert "has an input that the target lacks" in export("t", "--model", "model.onnx")
    project.target(tensors={"valid": {"derive": "valid_mask", "dtype": "float32"}})
    assert "the outputs scale, scale_1, offset" in export("t", "--model", "model.onnx")
    expected = np.pad(small_tensor(project.pictures[0]), [(0, 0), (0, 0), (0, 4)])
    np.testing.assert_array_equal(outputs_for(project.pictures[0])["scale"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"side": 20}, "do not fit model.onnx"), ({"batch": 4}, "takes batches of 4")],
)
def test_a_model_that_does_not_fit(export, options, message):
    save_linear_model("model.onnx", np.eye(3), **options)
    assert message in export("small", "--model", "model.onnx")


def test_mistakes(project, export):
    assert "Did you mean `smlp`?" in export("smpl")
    assert "no such file" in export("small", "--model", "absent.onnx")
    assert "has no recipe of tensorbake's own steps" in export("arrays_ofrecord")
    (project.folder / "own.py").write_text("def f(image): return image")
    project.set(recipes={"own": [small_recipe()[0], {"python": {"function": "own.py:f"}}]})
    assert "`python` cannot be exported" in export("own", "--approximate")
