"""The recipes of the original scripts give the digests that those scripts wrote."""

import hashlib
import json
from pathlib import Path

import pytest
import yaml
from pictures import bake

CONFIG = Path(__file__).parents[2] / "config/config.yaml"


@pytest.mark.parametrize(
    ("recipe", "record", "folder"),
    [("smlp", "smlp", "imagenet"), ("solov2", "solov2", "coco"), ("satrn", "satrn_small", "ocr")],
)
def test_digests(shared, either_path, recipe, record, folder):
    steps = yaml.safe_load(CONFIG.read_text())["recipes"][recipe]
    images = {
        path.stem: path
        for path in (shared / "data" / folder).rglob("*")
        if path.suffix.lower() in (".jpg", ".jpeg", ".png")
    }
    outputs = json.loads((shared / f"expected/{record}.json").read_text())["outputs"]
    assert outputs
    for name, expected in outputs.items():
        made = bake(steps, images[Path(expected.get("source", name)).stem].read_bytes())
        assert hashlib.sha256(made.array).hexdigest() == expected["sha256"], name
        assert made.metadata | expected.get("meta", {}) == made.metadata
