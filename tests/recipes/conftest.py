import os
from pathlib import Path

import pytest
from recipes.support import encode, scene

from tensorbake.imaging import native


@pytest.fixture(params=["native", "fallback"])
def either_path(request, monkeypatch):
    monkeypatch.setenv("TENSORBAKE_NO_NATIVE", "1" if request.param == "fallback" else "0")
    if request.param == "native" and not native.available():
        pytest.skip("the C library is not built")


@pytest.fixture(scope="session")
def photographs():
    """Generated JPEGs of awkward sizes, and some real ones if they are at hand."""
    # Times 640 / 147, a side of 147 rounds up to 641.
    sizes = (375, 500), (501, 333), (147, 90), (256, 256), (259, 701), (640, 427), (800, 803)
    files = [encode(scene(*size, seed), "JPEG") for seed, size in enumerate(sizes)]
    if folder := os.environ.get("TENSORBAKE_TEST_DATA"):
        real = sorted(Path(folder, "data/imagenet").glob("*/*"))
        step = 1 if os.environ.get("TENSORBAKE_TEST_ALL_IMAGES") else 30
        files += [path.read_bytes() for path in real[::step]]
    return files
