"""Presets and imports against torchvision, timm and transformers, where those are installed.

The tests of named models download their configs from the Hugging Face Hub.
"""

import json

import numpy as np
import PIL
import pytest
from pictures import assert_same, bake, opened

from tensorbake.importers import import_recipe
from tensorbake.presets import preset_steps

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
backends = pytest.mark.parametrize("backend", ["pil", "torchvision"])


@pytest.fixture
def assert_equals(photographs):
    def check(steps, transform, step=1):
        for step_keys in (keys for one in steps for keys in one.values()):
            if PIL.__version__ >= "13" and step_keys.get("filter", "").startswith("pillow-"):
                step_keys["passes"] = "pillow-13"
        for data in photographs[::step]:
            assert_same(bake(steps, data).array, transform(opened(data)))

    return check


def pixel_values(processor):
    return lambda image: np.asarray(processor(image)["pixel_values"][0])


def timm_transform(config, **options):
    data = pytest.importorskip("timm.data")
    return data.create_transform(**data.resolve_data_config(pretrained_cfg=config, **options))


@pytest.mark.parametrize(
    ("preset", "weights"),
    [
        ("torchvision-v1", "ResNet50_Weights.IMAGENET1K_V1"),
        ("torchvision-v1", "VGG16_Weights.IMAGENET1K_V1"),
        ("torchvision-v2", "ResNet50_Weights.IMAGENET1K_V2"),
        ("inception-torchvision", "Inception_V3_Weights.IMAGENET1K_V1"),
    ],
)
def test_torchvision_presets(assert_equals, preset, weights):
    assert_equals(preset_steps(preset), torchvision.models.get_weight(weights).transforms())


@pytest.mark.parametrize("model", ["inception_v3.tf_in1k", "inception_v4.tf_in1k"])
def test_the_inception_preset(assert_equals, model):
    config = pytest.importorskip("timm").get_pretrained_cfg(model).to_dict()
    assert_equals(preset_steps("inception"), timm_transform(config))


@pytest.mark.parametrize(("preset", "name"), [("clip", "CLIP"), ("vit", "ViT")])
def test_transformers_presets(assert_equals, preset, name):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessorPil")()
    assert_equals(preset_steps(preset), pixel_values(processor))


@pytest.mark.parametrize("test_size", [False, True])
def test_a_timm_model(assert_equals, test_size):
    model = pytest.importorskip("timm").create_model("hf-hub:timm/resnet50.a1_in1k")
    steps, _ = import_recipe("timm:resnet50.a1_in1k", test_size=test_size)
    assert_equals(steps, timm_transform(model.pretrained_cfg, use_test_size=test_size))


def test_timms_squash_mode(assert_equals, tmp_path):
    config = {"input_size": [3, 96, 161], "interpolation": "bilinear", "crop_mode": "squash"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_equals(import_recipe(f"timm:{tmp_path}")[0], timm_transform(config))


@backends
@pytest.mark.parametrize(
    "model",
    [
        "microsoft/resnet-50",
        "google/vit-base-patch16-224",
        "facebook/dinov2-small",
        "facebook/detr-resnet-50",
    ],
)
def test_transformers_models(assert_equals, model, backend):
    auto = pytest.importorskip("transformers").AutoImageProcessor
    processor = auto.from_pretrained(model, backend=backend)
    assert_equals(import_recipe(f"hf:{model}", backend)[0], pixel_values(processor))


@backends
@pytest.mark.parametrize("name", ["Donut", "MobileViT", "Qwen2VL", "Siglip2", "Swin2SR"])
def test_steps_or_a_call_equal_the_processor(assert_equals, tmp_path, name, backend):
    config = {"image_processor_type": f"{name}ImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    auto = pytest.importorskip("transformers").AutoImageProcessor
    processor = auto.from_pretrained(tmp_path, backend=backend)
    steps, _ = import_recipe(str(tmp_path), backend)
    assert ("python" in steps[-1]) == (name not in ("MobileViT", "Swin2SR"))
    first = slice(None) if name == "Qwen2VL" else 0  # Its patches have no batch axis.
    assert_equals(steps, lambda image: np.asarray(processor(image)["pixel_values"][first]), 8)
