"""What earlier releases stored must still open. The folders beside this file never change."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from project import BIN, Project, contents, identities, small_tensor

import tensorbake
from tensorbake import versions


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("v*")))
def stored(request, tmp_path):
    return Project(shutil.copytree(Path(__file__).parent / request.param, tmp_path / "project"))


def test_the_target_verifies_and_reads(stored):
    stored.execute([BIN / "tensorbake", "verify", "t"])
    built = tensorbake.open_target(stored.folder / "built/t")
    np.testing.assert_array_equal([a for a, _ in built], list(map(small_tensor, stored.pictures)))
    assert built.labels.tolist() == [0, 1, 2]


def test_a_run_reuses_its_cache_and_outputs(stored):
    out = stored.folder / "built/t"
    before = contents(out / "bin"), identities(out / "bin"), (out / "labels.npy").read_bytes()
    run = stored.execute([BIN / "tensorbake", "run", "t"])
    assert before == (
        contents(out / "bin"),
        identities(out / "bin"),
        (out / "labels.npy").read_bytes(),
    )
    assert "3 samples:" in run.err
    # A decoder that has not been compared yet is in the cache key, and rightly misses.
    if not any(map(versions.if_untested, versions.SAME_BYTES)):
        assert run.decoded == 0
