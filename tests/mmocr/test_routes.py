"""The opt-in tests need TENSORBAKE_MMOCR0 and TENSORBAKE_MMOCR1: the environments' folders."""

import errno
import hashlib
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from input_files import read_all, write

from tensorbake.datasets import Context
from tensorbake.errors import BadSample, UserError
from tensorbake.mmocr import load_target, native_steps, runner
from tensorbake.mmocr.engine import LIBRARIES
from tensorbake.recipes.pipeline import load_pipeline
from tensorbake.steps.resize_short import ResizeShort
from tensorbake.support.limits import Limits

ROOT = Path(__file__).parents[2]
PIXELS = np.random.default_rng(0).integers(0, 256, (21, 50, 3), np.uint8)
STATISTICS = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


def step(type, **keys):
    return {"type": type, **keys}


LOAD, PACK = (
    step("LoadImageFromFile"),
    step("PackTextRecogInputs", meta_keys=("img_shape", "valid_ratio")),
)
COLLECT = step("Collect", keys=["img"], meta_keys=[])
BUNDLE = [step("DefaultFormatBundle"), COLLECT]
PREPROCESSOR = step("TextRecogDataPreprocessor", **STATISTICS, bgr_to_rgb=True, pad_size_divisor=32)
FIXED = step("ShortScaleAspectJitter", ratio_range=(1, 1), aspect_ratio_range=(1, 1))
TO_HEIGHT = step("RescaleToHeight", height=48, max_width=160, width_divisor=4)

# Settings that no shipped config has, and that the opt-in test checks against MMOCR.
NATIVE = [
    (0, [LOAD, step("ResizeOCR", height=20, max_width=90), step("ToTensorOCR"), COLLECT], None),
    (0, [LOAD, step("Pad", size_divisor=16), step("Normalize", **STATISTICS), *BUNDLE], None),
    (
        0,
        [LOAD, step("Resize", img_scale=(30, 17), keep_ratio=False, interpolation="area"), *BUNDLE],
        None,
    ),
    (
        0,
        [LOAD | {"color_type": "grayscale"}, step("Normalize", mean=[99.1], std=[57.3]), *BUNDLE],
        None,
    ),
    (0, [LOAD, step("ImageToTensor", keys=["img"]), COLLECT], None),
    (
        1,
        [LOAD, TO_HEIGHT, step("PadToWidth", width=170), PACK],
        PREPROCESSOR | {"pad_value": 1.5},
    ),
    (
        1,
        [
            LOAD,
            FIXED | {"short_size": 40, "scale_divisor": 16},
            step("PackTextDetInputs", meta_keys=()),
        ],
        step("TextDetDataPreprocessor"),
    ),
    (
        1,
        [
            LOAD,
            step("Resize", scale=64, keep_ratio=True, interpolation="nearest"),
            step("Pad", size_divisor=8),
            PACK,
        ],
        PREPROCESSOR,
    ),
]
NOT_NATIVE = [
    (
        0,
        [LOAD, step("TorchVisionWrapper", op="Grayscale"), *BUNDLE],
        None,
        "`TorchVisionWrapper` has no",
    ),
    (0, [LOAD, step("Pad", size=(64, 64)), *BUNDLE], None, "`Pad` sets `size`"),
    (0, [LOAD, step("Pad", size_divisor=8, pad_val=9), *BUNDLE], None, "other than 0"),
    (0, [LOAD, step("RandomFlip", flip_ratio=0.5), *BUNDLE], None, "at random"),
    (
        0,
        [LOAD, step("Normalize", **STATISTICS), step("ResizeOCR", height=32), *BUNDLE],
        None,
        "cannot be a recipe",
    ),
    (
        0,
        [LOAD, step("MultiRotateAugOCR", transforms=[step("Mine"), *BUNDLE])],
        None,
        "`Mine` has no",
    ),
    (1, [LOAD, step("Resize", scale=(8, 8), backend="pillow"), PACK], PREPROCESSOR, "pillow"),
    (1, [LOAD, step("ShortScaleAspectJitter"), PACK], PREPROCESSOR, "ranges"),
    (1, [LOAD, TO_HEIGHT, step("PadToWidth", width=100), PACK], PREPROCESSOR, "wider image"),
    (1, [LOAD, PACK], step("MyPreprocessor"), "`MyPreprocessor` has no"),
]


def config_of(path, version, pipeline, preprocessor=None, kind="OCRDataset", more=""):
    dataset = step(kind, ann_file="absent.txt", pipeline=pipeline)
    if version:
        model = step("Model", data_preprocessor=preprocessor)
        return write(path, f"test_dataloader = dict(dataset={dataset})\nmodel = {model}\n{more}")
    return write(path, f"data = dict(test={dataset})\n{more}")


def run(pipeline, data):
    return pipeline.finish(pipeline.prepare(data, Limits()))


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


@pytest.mark.parametrize("name", ["satrn_small", "dbnet_r18", "dbnet_mixed"])
def test_the_native_route_gives_the_originals_bytes(name, shared, tmp_path):
    dataset, pipeline = load_target(shared / f"data/ocr/configs/{name}.py", "auto")
    images = read_all(dataset.list_samples(None, Context(tmp_path)).samples)
    digests = {
        f"{Path(source).stem}.bin": hashlib.sha256(run(pipeline, data).array).hexdigest()
        for source, data in images.items()
    }
    expected = json.loads((shared / f"expected/{name}.json").read_text())["outputs"]
    assert digests == {file: output["sha256"] for file, output in expected.items()}


def test_a_1x_tensor_has_been_through_the_models_preprocessor(tmp_path):
    pipeline = [LOAD, TO_HEIGHT, step("PadToWidth", width=160), PACK]
    config = config_of(tmp_path / "c.py", 1, pipeline, PREPROCESSOR)
    picture = run(load_target(config, "auto")[1], png(PIXELS))

    pixels = np.pad(cv2.resize(PIXELS, (116, 48))[..., ::-1], ((0, 0), (0, 44), (0, 0)))
    floats = (pixels - np.float32(STATISTICS["mean"])) / np.float32(STATISTICS["std"])
    expected = np.pad(floats, ((0, 16), (0, 0), (0, 0))).transpose(2, 0, 1)
    assert picture.array.tobytes() == expected.tobytes()
    assert picture.metadata["valid_ratio"] == 116 / 160


def test_resize_short_divides_first():
    sizes = [(short, long) for short in range(100, 400) for long in range(short, 2 * short, 7)]
    resize = ResizeShort(side=736, filter="opencv-linear")
    assert any(resize.size_after(s)[1] != round(736 * s[1] / s[0]) for s in sizes)
    stretched = ResizeShort(side=40, multiple=16, filter="opencv-linear")
    assert stretched.size_after((21, 50)) == (48, math.ceil(95 / 16) * 16)


@pytest.mark.parametrize(("version", "pipeline", "preprocessor"), NATIVE)
def test_the_engine_key_forces_mmocr(version, pipeline, preprocessor, tmp_path):
    config = config_of(tmp_path / "c.py", version, pipeline, preprocessor)
    native, forced = (load_target(config, engine)[1] for engine in ("auto", "mmocr"))
    assert (native.environment, forced.environment) == ("core", f"mmocr{version}")
    assert native.spec["steps"] == native_steps(config)
    assert native.dtype == forced.dtype
    assert str(tmp_path) not in (text := json.dumps(forced.spec))
    assert load_pipeline(json.loads(text)).prepare_key() == forced.prepare_key()


@pytest.mark.parametrize(("version", "pipeline", "preprocessor", "reason"), NOT_NATIVE)
def test_nothing_is_guessed_at_or_dropped(version, pipeline, preprocessor, reason, tmp_path):
    config = config_of(tmp_path / "c.py", version, pipeline, preprocessor)
    spec = load_target(config, "auto")[1].spec
    assert (spec["engine"], spec["pipeline"]) == ("mmocr", list(map(repr, pipeline)))
    with pytest.raises(UserError, match=reason):
        native_steps(config)


def test_editing_a_custom_transform_changes_the_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    more = "custom_imports = dict(imports=['my.steps'])"
    config = config_of(tmp_path / "c.py", 0, [LOAD, step("Mine"), *BUNDLE], more=more)
    keys = set()
    for code in ("a = 1", "a = 2"):
        write(tmp_path / "my/steps.py", code)
        keys.add(load_target(config, "auto")[1].prepare_key())
    assert len(keys) == 2


def test_without_mmocr_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mmocr", None)
    pipeline = load_target(config_of(tmp_path / "c.py", 0, [LOAD, *BUNDLE]), "mmocr")[1]
    with pytest.raises(UserError, match="--sdm conda"):
        run(pipeline, png(PIXELS))


@pytest.mark.parametrize("version", [0, 1])
def test_the_cache_key_names_the_versions_that_the_environment_pins(version):
    text = (ROOT / f"envs/mmocr{version}.yaml").read_text().replace("==", "=")
    for old, new in {"mmcv-full": "mmcv", "py-opencv": "cv2", "opencv-python": "cv2"}.items():
        text = text.replace(old, new)
    assert [pin for pin in map("=".join, LIBRARIES[version].items()) if pin not in text] == []


def in_environment(version, *arguments, **options):
    if not (folder := os.environ.get(f"TENSORBAKE_MMOCR{version}")):
        pytest.skip(f"TENSORBAKE_MMOCR{version} is not set")
    command = [f"{folder}/bin/python", *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def through_mmocr(version, jobs, folder):
    """For each (config, image): its tensor and metadata, or its error."""
    program = """
import json, sys
from tensorbake.errors import BadSample, UserError
from tensorbake.support.limits import Limits
from tensorbake.recipes.pipeline import load_pipeline
results = []
for spec, data in json.load(sys.stdin):
    try:
        picture = load_pipeline(spec).prepare(bytes.fromhex(data), Limits())
        results.append([picture.array.tolist(), picture.metadata])
    except UserError as error:
        results.append(f"{type(error).__name__}: {error}")
json.dump(results, open("results.json", "w"))
"""
    request = [(load_target(config, "mmocr")[1].spec, data.hex()) for config, data in jobs]
    in_environment(version, "-c", program, input=json.dumps(request), cwd=folder)
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("version", [0, 1])
def test_both_routes_agree_in_the_real_environment(version, tmp_path):
    cases = [case for case in NATIVE if case[0] == version]
    configs = [config_of(tmp_path / f"{n}.py", *case) for n, case in enumerate(cases)]
    if version:
        pipeline = [
            step("LoadImageFromNDArray"),
            TO_HEIGHT,
            PACK,
        ]
        configs.append(config_of(tmp_path / "db.py", 1, pipeline, PREPROCESSOR, "RecogLMDBDataset"))
    jobs = [(c, png(pixels)) for c in configs for pixels in (PIXELS, PIXELS[:, :19])]
    for (config, data), result in zip(jobs, through_mmocr(version, jobs, tmp_path), strict=True):
        assert not isinstance(result, str), (config.read_text(), result)
        native = run(load_target(config, "auto")[1], data)
        assert native.array.tolist() == result[0], config.read_text()
        for key in ("ori_shape", "img_shape", "padding", "valid_ratio"):
            assert native.metadata[key] == result[1][key], (config.read_text(), key)


def test_the_real_environment_runs_custom_code_and_refuses_what_it_must(tmp_path):
    code = """
from mmocr.registry import TRANSFORMS
@TRANSFORMS.register_module()
class Invert:
    def __call__(self, results):
        return results | {"img": 255 - results["img"]}
@TRANSFORMS.register_module()
class Mask:
    def __call__(self, results):
        left, top, right, bottom = results["gt_bboxes"][0].astype(int)
        results["img"][top:bottom, left:right] = 0
        return results
"""
    write(tmp_path / "my_steps.py", code)

    def config(name, *steps):
        pipeline = [LOAD, *steps, step("PackTextDetInputs", meta_keys=())]
        more = "custom_imports = dict(imports=['my_steps'])"
        return config_of(tmp_path / f"{name}.py", 1, pipeline, more=more)

    invert = config("invert", step("Invert"))
    jitter = config("jitter", step("TorchVisionWrapper", op="ColorJitter", brightness=0.9))
    mask = config("mask", step("LoadOCRAnnotations", with_bbox=True), step("Mask"))
    jobs = [(c, png(PIXELS)) for c in (invert, jitter, jitter, mask, config("x", step("Absent")))]
    jobs.append((invert, cv2.imencode(".jpg", PIXELS)[1].tobytes()[:-300]))
    inverted, first, second, masked, absent, cut = through_mmocr(1, jobs, tmp_path)
    assert inverted[0] == (255 - PIXELS).transpose(2, 0, 1).tolist()
    assert inverted[1]["scale"] is None
    assert first == second and first[0] != PIXELS.transpose(2, 0, 1).tolist()
    assert masked.startswith("UserError") and "annotations" in masked
    assert absent.startswith("UserError") and "Absent" in absent
    assert cut.startswith("BadSample: truncated")


@pytest.mark.parametrize("version", [0, 1])
def test_every_shipped_config_in_the_real_environment(version, tmp_path):
    image = write(tmp_path / "a.png", png(PIXELS))
    table = in_environment(version, ROOT / "tools/compare_mmocr_configs.py", sys.executable, image)
    for model in ("satrn", "sar", "crnn", "nrtr", "dbnet", "psenet", "panet"):
        assert f"| {model} | native and identical |" in table
        assert f"| {model} | through MMOCR" not in table


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), MemoryError),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), MemoryError),
        (cv2.error("(-4:Insufficient memory) Failed to allocate 9 bytes"), MemoryError),
        (OSError(errno.EIO, "Input/output error"), OSError),
        (OSError("a.png is broken"), BadSample),
        (ValueError("too small"), BadSample),
    ],
)
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_only_a_lasting_failure_is_held_against_an_image(
    error, expected, is_wrapped, tmp_path, monkeypatch
):
    def transform(results):
        if is_wrapped:
            raise RuntimeError("a transform failed") from error
        raise error

    monkeypatch.setitem(sys.modules, "mmcv", sys)
    monkeypatch.setattr(runner, "_check_libraries", lambda *_: None)
    monkeypatch.setattr(runner, "_seed", lambda _: None)
    monkeypatch.setattr(runner, "_compose", lambda *_: transform)
    monkeypatch.setattr(sys, "path", list(sys.path))
    pipeline = load_target(config_of(tmp_path / "c.py", 0, [LOAD, *BUNDLE]), "mmocr")[1]
    with pytest.raises(expected):
        run(pipeline, png(PIXELS))
