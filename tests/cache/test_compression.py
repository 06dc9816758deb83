"""Cached pixels come back exactly, whether the C library or numpy restores them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import BYTES, DECODE, noise, scene
from PIL import Image
from project import Project, contents

from tensorbake.cache import compression, entries
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.imaging import ImageArray, native
from tensorbake.imaging.native import calls
from tensorbake.support.limits import Limits

pytestmark = pytest.mark.skipif(not native.available(), reason="only the C library compresses")
NAME = "0123456789abcdef"
PHOTO = scene(150, 131)
COMPRESSIBLE = {
    "colour": PHOTO,
    "grey": PHOTO[..., 0].copy(),
    "one channel": PHOTO[..., :1].copy(),
    "two channels": np.zeros((150, 131, 2), np.uint8) + 7,
    "four channels": np.dstack([PHOTO, np.full((150, 131), 255, np.uint8)]),
    "channels first": PHOTO.transpose(2, 0, 1).copy(),
    "a stack": np.stack([PHOTO[..., 0], PHOTO[..., 1]])[None],
}
INCOMPRESSIBLE = {
    "noise": noise(150, 131),
    "small": PHOTO[:32, :32].copy(),
    "narrow": np.zeros((20_000, 1), np.uint8),
    "flat": PHOTO.ravel(),
    "signed": PHOTO.astype(np.int8),
    "floats": PHOTO.astype(np.float32),
}


def stored(array):
    return b"".join(entries.encode(NAME, (), ImageArray(array, {"scale": 2})))


@given(st.integers(1, 9), st.integers(1, 70), st.sampled_from([1, 3]), st.integers(0, 8))
def test_any_image_is_restored_by_both_paths(height, width, channels, bits):
    shape = height, width, channels
    pixels = (np.random.default_rng(width).integers(0, 1 << bits, shape) + 250).astype(np.uint8)
    data = calls.compress(pixels)
    np.testing.assert_array_equal(calls.decompress(data, shape), pixels)
    np.testing.assert_array_equal(compression._decompress_with_numpy(data, shape), pixels)


def test_the_format_is_the_one_described():
    """The rows' differences are 1, -1 and then 0, 2, which are numbered 2, 1 and 0, 4."""
    data = calls.compress(np.uint8([[[1], [255]], [[1], [1]]]))
    assert bytes(data) == bytes([2, 3, 0b10, 0b01, 0, 0, 0b10]) + bytes(8)


@pytest.mark.parametrize("kind", [*COMPRESSIBLE, *INCOMPRESSIBLE])
def test_an_entry_shrinks_where_it_can_and_holds_the_same(kind, monkeypatch):
    data = stored(array := (COMPRESSIBLE | INCOMPRESSIBLE)[kind])
    assert (len(data) < array.nbytes) == (kind in COMPRESSIBLE)
    assert len(data) < array.nbytes + 100
    for without_library in "01":
        monkeypatch.setenv("TENSORBAKE_NO_NATIVE", without_library)
        [image] = entries.decode(NAME, data).images
        np.testing.assert_array_equal(image.array, array, strict=True)
        assert image.array.flags.c_contiguous and image.metadata == {"scale": 2}


def test_a_damaged_entry_counts_as_missing():
    data = stored(PHOTO)
    for at in range(0, len(data), 997):
        assert entries.decode(NAME, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]) is None
        assert entries.decode(NAME, data[:at]) is None


def test_data_of_another_size_is_not_read_past_its_end():
    data = calls.compress(PHOTO)
    for wrong, shape in (data[:-1], PHOTO.shape), (data[:9], PHOTO.shape), (data, (151, 131, 3)):
        with pytest.raises(ValueError, match="no image of this shape"):
            calls.decompress(wrong, shape)


def test_a_compressed_entry_is_read_beside_a_large_one(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_HELD_BYTES", 100_000)
    store = PixelStore(str(tmp_path), "key", Limits(), expected=2)
    arrays = {NAME: PHOTO, NAME[::-1]: INCOMPRESSIBLE["floats"]}
    locations = [store.put(name, ImageArray(array, {})) for name, array in arrays.items()]
    for [image], array in zip(
        store.read_batch(list(arrays), locations), arrays.values(), strict=True
    ):
        np.testing.assert_array_equal(image.array, array)
    store.close()


@pytest.mark.slow
def test_a_machine_without_the_library_uses_the_cache_of_one_with_it(tmp_path):
    project = Project(tmp_path).target(recipe=[DECODE, BYTES], naming="stem")
    project.set(cache_dir=str(tmp_path / "cache")).data.mkdir(parents=True, exist_ok=True)
    Image.fromarray(PHOTO).save(project.data / "a.png")
    before = contents(project.bake() / "bin")
    (pack,) = project.folder.glob("cache/pixels-v2/*/*.pack")
    assert pack.stat().st_size < PHOTO.size and before == {"a.bin": PHOTO.tobytes()}
    (project.out / "bin/a.bin").unlink()
    assert project.snakemake("t", env={"TENSORBAKE_NO_NATIVE": "1"}).decoded == 0
    assert contents(project.out / "bin") == before
