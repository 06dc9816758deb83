"""Small pictures that stand for a dataset's photographs, masks and pairs."""

import io
import zlib

import numpy as np
from PIL import Image


def _encoded(image, name, **options):
    image.save(
        file := io.BytesIO(),
        Image.registered_extensions()[name[name.rfind(".") :].lower()],
        **options,
    )
    return file.getvalue()


def scene(seed, size=(48, 36)):
    """Smooth like a photograph, and unlike the scene of any other seed."""
    random = np.random.default_rng(zlib.crc32(str(seed).encode()))
    coarse = Image.fromarray(random.integers(0, 256, (4, 5, 3), np.uint8))
    return coarse.resize(size, Image.Resampling.BICUBIC)


def photos(*names, size=(48, 36)):
    return {name: _encoded(scene(name, size), name) for name in names}


def masks(*names, size=(48, 36), mode="L"):
    def mask(name):
        return scene(name, size).convert("L").point(lambda value: value // 100).convert(mode)

    return {name: _encoded(mask(name), name) for name in names}


def views(*names, sizes=None):
    """One scene under several names, each a little darker than the one before."""
    sizes = sizes or [(48, 36)] * len(names)
    return {
        name: _encoded(scene(names[0], size).point(lambda v, n=number: v * 0.8**n), name)
        for number, (name, size) in enumerate(zip(names, sizes, strict=True))
    }


def merged(parts):
    return {name: content for part in parts for name, content in part.items()}
