"""The comparison itself. `deployment/test_conda.py` runs it against the real libraries."""

import importlib.util

import PIL
import pytest
from pictures import BYTES, DECODE, assert_same, bake, encode, noise
from project import small_tensor

from tensorbake.config.loading import load_config
from tensorbake.diagnose.parity import Reference, ReferenceTensor
from tensorbake.diagnose.parity.jobs import check_parity
from tensorbake.diagnose.parity.libraries import calls
from tensorbake.diagnose.parity.requests import make_request
from tensorbake.errors import UserError
from tensorbake.support.files import write_record


def test_one_differing_bit_fails_the_check(project, tmp_path):
    request = make_request(load_config(project.config), project.plan().resolved)
    write_record(tmp_path / "request", request)
    arrays = [small_tensor(project.data / sample.source) for sample in request.samples]
    tensors = [ReferenceTensor("<f4", array.shape, array.tobytes()) for array in arrays]
    write_record(tmp_path / "reference", Reference("", tensors))
    check_parity(tmp_path / "verdict")
    assert "10 samples equal torchvision" in (tmp_path / "verdict").read_text()

    tensors[3].data = bytes([tensors[3].data[0] ^ 1]) + tensors[3].data[1:]
    write_record(tmp_path / "reference", Reference("", tensors))
    with pytest.raises(UserError, match=f"{request.samples[3].source} +1 of 432 values differ"):
        check_parity(tmp_path / "verdict")


@pytest.mark.skipif(importlib.util.find_spec("torchvision"), reason="the library is here")
@pytest.mark.slow
def test_without_the_library_it_says_what_to_add(project):
    assert "is not installed. Add `--sdm conda`" in project.snakemake("parity", ok=False).err


@pytest.mark.parametrize("passes", [{}, {"passes": "pillow-13"}])
def test_either_order_of_passes_against_torchvision(passes):
    pytest.importorskip("torchvision")
    resize = {"exact": {"height": 40, "width": 40}, "filter": "pillow-bicubic", **passes}
    steps = [DECODE, {"resize": resize}, BYTES]
    decode, real_resize, tensor = calls("torchvision", steps)
    image = decode(encode(noise(90, 50)))
    if not passes and PIL.__version__ >= "13":
        with pytest.raises(ValueError, match="add `passes: pillow-13`"):
            real_resize(image)
    else:
        assert_same(bake(steps, noise(90, 50)).array, tensor(real_resize(image)))
