"""What the tests of the user's own functions share."""

import textwrap

import numpy as np
from PIL import Image
from project import small_recipe

import tensorbake

DECODE = small_recipe()[0]
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}


def write(project, name, code):
    path = project.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(code).lstrip())


def step(function, **keys):
    return {"python": {"function": function, **keys}}


def use(project, code, *after, **keys):
    write(project, "mine.py", code)
    before = [] if "takes" in keys else [DECODE]
    return project.target(recipe=[*before, step("mine.py:f", **keys), *after])


def pixels_of(project):
    return [np.asarray(Image.open(path)) for path in project.pictures]


def assert_tensors(out, wanted):
    built = tensorbake.open_target(out)
    for (array, _), expected in zip(built, wanted, strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)


def values(out):
    """The distinct values in all of a target's main tensors."""
    return sorted({v for array, _ in tensorbake.open_target(out) for v in array.ravel().tolist()})
