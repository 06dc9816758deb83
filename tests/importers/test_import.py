import json

import huggingface_hub
import pytest
import yaml
from pictures import DECODE, MEAN, STD

from tensorbake.cli import main
from tensorbake.presets import preset_steps

TIMM = {"input_size": [3, 224, 224], "interpolation": "bicubic", "mean": MEAN, "std": STD}
VIT = {"image_processor_type": "ViTImageProcessor"}

EFFICIENTNET = {"image_processor_type": "EfficientNetImageProcessor"}


@pytest.fixture
def imported(tmp_path, capsys):
    """The steps printed for a config, or None if it is refused, and the messages."""

    def run(config, *options, prefix="", encoding="utf-8"):
        path = tmp_path / "settings.json"
        path.write_text(config if isinstance(config, str) else json.dumps(config), encoding)
        status = main(["import", f"{prefix}{path}", *options])
        out, err = capsys.readouterr()
        assert bool(out) == (status == 0)
        return yaml.safe_load(out), err

    return run


@pytest.mark.parametrize(
    ("config", "prefix", "preset"),
    [
        ({"pretrained_cfg": TIMM}, "", "deit"),
        (TIMM | {"interpolation": "bilinear", "crop_pct": None}, "timm:", "torchvision-v1"),
        (VIT | {"size": 224}, "hf:", "vit"),
        ({"feature_extractor_type": "CLIPFeatureExtractor", "size": 224}, "", "clip"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configs_give_the_presets(imported, config, prefix, preset, encoding):
    assert imported(config, prefix=prefix, encoding=encoding)[0] == preset_steps(preset)


def test_timms_test_size_is_offered(imported):
    config = TIMM | {"crop_pct": 0.95, "test_input_size": [3, 288, 288], "test_crop_pct": 1.0}
    steps, notes = imported(config)
    assert steps[1]["resize"]["short_side"] == 235 and "--test-size" in notes
    assert imported(config, "--test-size")[0][1]["resize"]["short_side"] == 288


def test_the_backend_is_named_and_can_be_chosen(imported):
    assert "--backend torchvision" in imported(VIT)[1]
    steps, _ = imported(VIT, "--backend", "torchvision")
    assert steps[1]["resize"]["filter"] == "torch-bilinear"
    assert steps[2]["normalize"]["mean"] == [127.5] * 3


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (TIMM | {"crop_mode": "edge"}, "cannot be matched exactly: its crop_mode is `edge`"),
        (TIMM | {"input_size": [12, 64, 64]}, "12 channels"),
        (TIMM | {"input_size": "big"}, "input_size"),
        ({"image_processor_type": "VitPoseImageProcessor"}, "boxes with each image"),
        (VIT | {"auto_map": {}}, "its own code"),
        (VIT | {"image_mean": [0.5, 0.5]}, "`image_mean`"),
        (VIT | {"image_std": 0}, "`image_std`"),
        (VIT | {"size": 10**400}, "size"),
        (VIT | {"size": {"side": 3}}, "side"),
        ({"size": 224}, "does not name its processor"),
        ({"architectures": ["ViTModel"]}, "preprocessor_config.json"),
        ("<html>", "not JSON"),
        (VIT | {"size": "\ud83d"}, "not JSON"),
        ("[]", "a JSON object"),
    ],
)
def test_what_cannot_be_matched_is_refused(imported, config, cause):
    steps, message = imported(config)
    assert steps is None and cause in message and "settings.json" in message


def test_models_are_fetched_by_name(tmp_path, monkeypatch, capsys):
    hub = {
        ("timm/net.tag", "config.json"): {"pretrained_cfg": TIMM},
        ("old/vit", "preprocessor_config.json"): {"size": 224},
        ("old/vit", "config.json"): {"model_type": "vit"},
        ("new/vit", "processor_config.json"): {"image_processor": VIT},
        ("new/vit", "preprocessor_config.json"): VIT | {"size": 9},
        ("timm/vit_clip_224.tag", "config.json"): {"pretrained_cfg": TIMM},
    }

    def download(repository, file, revision):
        if repository == "gated/model":
            raise OSError("403 Client Error. (Request ID: 1)\n\nVisit its page to ask for access.")
        (tmp_path / file).write_text(json.dumps(hub[repository, file]))
        return tmp_path / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for source, preset in (
        ("timm:net.tag", "deit"),
        ("timm:vit_clip_quickgelu_224.tag", "deit"),
        ("hf:old/vit", "vit"),
        (tmp_path, "vit"),
        ("hf:new/vit", "vit"),
    ):
        assert main(["import", str(source)]) == 0
        assert yaml.safe_load(capsys.readouterr().out) == preset_steps(preset)
    for source, cause in (
        ("hf:no/model", "`no/model`"),
        ("hf:gated/model", "ask for access"),
        ("timm:net", "tag"),
        ("timm:elsewhere.tag", "to_dict()))' elsewhere.tag > config.json"),
        ("net", "timm:NAME"),
        ("hf:~nobody-here/" + "x" * 300, "cannot get"),
    ):
        assert main(["import", source]) == 1
        assert cause in capsys.readouterr().err


def test_the_nested_settings_win(tmp_path, capsys):
    nested = {"image_processor": VIT | {"size": 336}, "processor_class": "AProcessor"}
    (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(VIT))
    for name, side in ("", 336), ("processor_config.json", 336), ("preprocessor_config.json", 224):
        assert main(["import", str(tmp_path / name)]) == 0
        out, err = capsys.readouterr()
        assert f"height: {side}" in out and ("has other settings" in err) == (side == 224)


def test_the_notes(imported):
    notes = imported({"image_processor_type": "DetrImageProcessor", "resample": 2})[1]
    assert "align: top-left" in notes and "--passes pillow-13" in notes
    assert "leaves out `do_resize`, `size`, `do_normalize`" in notes and "transformers 5" in notes
    whole = {"do_resize": True, "size": 9, "resample": 2, "do_normalize": False}
    assert "leaves out" not in imported(VIT | whole)[1]


def test_the_order_of_passes_can_be_chosen(imported):
    for config in VIT, TIMM:
        steps, notes = imported(config, "--passes", "pillow-13")
        assert steps[1]["resize"]["passes"] == "pillow-13" and "--passes" not in notes
    assert "--passes goes" in imported(VIT, "--backend", "torchvision", "--passes", "pillow-13")[1]


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"image_processor_type": "Qwen2VLImageProcessor"}, "its processor, Qwen2VL,"),
        (VIT | {"do_sharpen": True}, "`do_sharpen`"),
        (EFFICIENTNET | {"rescale_offset": True, "image_mean": 0.3}, "no `normalize` rounds"),
        ({"image_processor_type": "Sapiens2ImageProcessor", "do_pad": True}, "`do_pad`"),
    ],
)
def test_other_processors_are_called_in_a_python_step(imported, config, reason):
    steps, notes = imported(config)
    arguments = {"settings": config, "backend": "pil"}
    function = "tensorbake.presets.huggingface:process"
    assert steps == [DECODE, {"python": {"function": function, "args": arguments}}]
    assert reason in notes
