import io
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from scenes import scene

import tensorbake


def heic(orientation=1):
    (exif := Image.Exif())[274] = orientation
    pillow_heif.from_pillow(scene(0, (70, 50))).save(file := io.BytesIO(), exif=exif.tobytes())
    return file.getvalue()


def decoded(data, library="pillow", color="rgb", exif="apply"):
    decode = {"decode": {"library": library, "exif": exif, "color": color}}
    return tensorbake.apply_recipe([decode, {"tensor": {"layout": "hwc", "dtype": "uint8"}}], data)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("exif", ["apply", "ignore"])
@pytest.mark.parametrize(("color", "mode"), [("rgb", "RGB"), ("gray", "L")])
def test_it_gives_the_pixels_of_pillows_plugin(orientation, exif, color, mode):
    data = heic(orientation)
    expected = pillow_heif.HeifImageFile(io.BytesIO(data)).convert(mode)
    assert expected.size == ((70, 50) if orientation == 1 else (50, 70))
    np.testing.assert_array_equal(decoded(data, color=color, exif=exif), np.atleast_3d(expected))


def test_each_refusal_names_its_cause(monkeypatch):
    with pytest.raises(tensorbake.UserError, match="damaged or truncated HEIC"):
        decoded(heic()[:-60])
    with pytest.raises(tensorbake.UserError, match="`library: pillow` can"):
        decoded(data := heic(), "opencv")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(tensorbake.UserError, match=r"pip install '\.\[heic\]'"):
        decoded(data)
