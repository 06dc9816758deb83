"""Presets and imports against torchvision, timm and transformers, where those are installed.

The tests of named models download their configs from the Hugging Face Hub.
"""

import json

import numpy as np
import PIL
import pytest
from recipes.support import BYTES, DECODE, assert_same, bake, noise, opened

from tensorbake.presets import preset_steps
from tensorbake.tools.importers import import_recipe
from tensorbake.tools.importers.huggingface import PROCESSORS

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
backends = pytest.mark.parametrize("backend", ["pil", "torchvision"])


@pytest.fixture
def assert_equals(photographs):
    def check(steps, transform, step=1):
        for data in photographs[::step]:
            image = opened(data)
            # Pillow 13 resizes tall images in another order, so its users' bytes have changed.
            if image.height <= 2 * image.width or PIL.__version__ < "13":
                assert_same(bake(steps, data).array, transform(image))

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
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((name, {}) for name in PROCESSORS),
        *((name, {"size": 250}) for name in PROCESSORS),
        ("ViT", {"size": [90, 120], "do_normalize": False}),
        ("ViT", {"size": {"max_height": 90, "max_width": 120}, "do_rescale": False}),
        ("ViT", {"size": {"shortest_edge": 90, "longest_edge": 120}, "image_std": 0.3}),
        ("ViT", {"do_resize": False, "do_rescale": False, "do_normalize": False}),
        ("ViT", {"size": 50, "do_pad": True, "pad_size": {"height": 60, "width": 70}}),
        ("Detr", {"size": 100, "max_size": 150, "pad_size": {"height": 160, "width": 170}}),
    ],
)
def test_each_processor_class(assert_equals, tmp_path, name, keys, backend):
    config = {"image_processor_type": f"{name}ImageProcessor", **keys}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    auto = pytest.importorskip("transformers").AutoImageProcessor
    processor = auto.from_pretrained(tmp_path, backend=backend)
    assert_equals(import_recipe(str(tmp_path), backend)[0], pixel_values(processor), step=4)


@pytest.mark.parametrize("kernel", ["bilinear", "bicubic"])
def test_torch_filters(kernel):
    for seed, sides in enumerate(np.random.default_rng(0).integers(2, 200, (150, 4)).tolist()):
        pixels, size = noise(*sides[:2], seed=seed), {"height": sides[2], "width": sides[3]}
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        theirs = torch.nn.functional.interpolate(batch, sides[2:], mode=kernel, antialias=True)
        step = {"resize": {"exact": size, "filter": f"torch-{kernel}"}}
        assert_same(bake([DECODE, step, BYTES], pixels).array, theirs[0].permute(1, 2, 0))
