"""Our steps against the digests that the real libraries gave. record.py makes those again."""

import functools
import json
import platform

import pytest
from exactness.support import digest_of, digests_file, load, places, topics
from pictures import every_tile

from tensorbake.presets import preset_names
from tensorbake.recipes.recipe import compile_recipe

CLAIMS = {topic: list(load(topic).claims()) for topic in topics()}
CASES = [
    pytest.param(topic, claim, no_native, id=f"{topic}: {claim.name}{', no C' * no_native}")
    for topic, claims in CLAIMS.items()
    for claim in claims
    for no_native in range(1 + getattr(load(topic), "ALSO_WITHOUT_C", False))
]


@functools.cache
def recorded(topic):
    return json.loads(digests_file(topic).read_text())["digests"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("configs")


@pytest.mark.parametrize(("topic", "claim", "no_native"), CASES)
def test_claim(topic, claim, no_native, folder, monkeypatch):
    monkeypatch.setenv("TENSORBAKE_NO_NATIVE", str(no_native))
    steps = claim.steps(folder) if callable(claim.steps) else claim.steps
    assert not any("python" in step for step in steps)
    if "opencv-" in str(steps) and platform.machine() != "x86_64":
        pytest.skip("OpenCV's filters were recorded on x86-64")
    recipe = compile_recipe(steps)

    def run(given, box=None):
        if claim.sizes_only:
            return places(recipe.geometry(given, None, None))
        return every_tile(recipe, given, box)[0]

    assert digest_of(claim, run) == recorded(topic)[claim.name]


def test_every_preset_has_a_claim():
    names = {claim.name for claims in CLAIMS.values() for claim in claims}
    assert set(preset_names()) - names == load("presets").UNSTABLE


@pytest.mark.parametrize("topic", CLAIMS)
def test_each_claim_has_one_digest(topic):
    assert [claim.name for claim in CLAIMS[topic]] == list(recorded(topic))
