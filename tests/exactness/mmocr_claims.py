"""A claim that an MMOCR pipeline's translation gives the bytes of its real transforms."""

import functools
import tempfile
from pathlib import Path

from exactness.support import WORDS, Claim

from tensorbake.mmocr import load_target, native_steps
from tensorbake.support.limits import Limits

IMAGES = [*WORDS, "turned.jpg", "grey.jpg", "cmyk.jpg", "palette.png"]
STATISTICS = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


def step(type, **keys):
    return {"type": type, **keys}


def write_config(folder, text):
    (path := Path(folder, "config.py")).write_text(text)
    return path


@functools.cache
def through_mmocr(text):
    with tempfile.TemporaryDirectory() as folder:
        return load_target(write_config(folder, text), "mmocr")[1]


def claim_of(name, text):
    return Claim(
        name,
        lambda folder: native_steps(write_config(folder, text)),
        lambda data: through_mmocr(text).prepare(data, Limits()).array,
        IMAGES,
    )
