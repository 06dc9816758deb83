import io
import os
import pickle
import subprocess

import numpy as np
import pytest
from PIL import Image
from project import contents, jpeg_recipe

import tensorbake
from tensorbake.errors import UserError


@pytest.fixture
def convnet(project):
    keys = {"format": "convnet", "recipe": jpeg_recipe(), "batch_size": 4, "sub_batch_size": 2}
    return project.target(**keys)


def load(path):
    return pickle.loads(path.read_bytes(), encoding="bytes")


def images_in(out, pattern):
    jpegs = [jpeg for path in sorted(out.glob(pattern)) for jpeg in load(path)[b"data"]]
    return [np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in jpegs]


@pytest.mark.slow
def test_batches_of_both_splits(project):
    project.set(targets={"imagenet_convnet": {"batch_size": 10, "sub_batch_size": 5}})
    out = project.bake("imagenet_convnet")
    parts = [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]
    assert sorted(name for name in contents(out) if "/" in name) == sorted(
        f"data_batch_{first + batch}/data_batch_{first + batch}.{part}"
        for first in (0, 1000)
        for batch, part in parts
    )
    manifest = project.manifest("imagenet_convnet")
    for line in manifest:
        assert load(out / line["file"])[b"labels"][line["row"]] == [line["label"]]
    train, val = ([line["source"] for line in part] for part in (manifest[:24], manifest[24:]))
    assert train != sorted(train) and val == sorted(val)
    # The devkit numbers the tench 449, where sorted wnids would make it the first.
    assert {line["label"] for line in manifest if line["class"] == "n01440764"} == {448}
    meta = load(out / "batches.meta")
    assert (meta[b"batch_size"], meta[b"num_vis"]) == (10, 3 * 256 * 256)
    assert len(meta[b"label_names"]) == 1000
    mean = np.mean(images_in(out, "data_batch_?/*"), axis=0).transpose(2, 0, 1).reshape(-1, 1)
    np.testing.assert_array_equal(meta[b"data_mean"], np.float32(mean), strict=True)


def test_the_shuffle_is_seeded(convnet):
    first = contents(convnet.bake())
    assert convnet.clean_build() == first
    order = [line["source"] for line in convnet.manifest()]
    convnet.target(seed=1).bake()
    other = [line["source"] for line in convnet.manifest()]
    assert other != order and sorted(other) == sorted(order)


@pytest.mark.parametrize("crop", [True, False])
def test_the_colour_pca_is_that_of_the_data(convnet, crop):
    out = convnet.target(recipe=jpeg_recipe(20, crop)).bake()
    images = images_in(out, "data_batch_*/*")
    assert (len({image.shape for image in images}) == 1) == crop
    squares = [i[(i.shape[0] - 20) // 2 :][:20, (i.shape[1] - 20) // 2 :][:, :20] for i in images]
    deviations, axes = load(out / "batches.meta")[b"color_pca"]
    covariance = np.cov(np.reshape(squares, (-1, 3)).T, bias=True)
    np.testing.assert_allclose(axes @ np.diag(deviations**2) @ axes.T, covariance, atol=1e-3)
    assert list(deviations) == sorted(deviations)
    np.testing.assert_array_equal(tensorbake.open_target(out)[3][0], images[3])


def test_photographs_are_within_reencoding_of_the_script(project, shared):
    import cv2

    keys = {"format": "convnet", "recipe": "convnet", "subset": {"first": 12}}
    built = tensorbake.open_target(
        project.target(**keys).bake(pictures=str(shared / "data/imagenet"))
    )
    for line, (ours, _) in zip(built.manifest, built, strict=True):
        image = cv2.imread(str(shared / "data/imagenet" / line["source"]), 1 | 128)
        short = min(image.shape[:2])
        height, width = (int(side * 256 / short + 0.5) for side in image.shape[:2])
        how = cv2.INTER_AREA if short > 256 else cv2.INTER_CUBIC
        image = cv2.resize(image, (width, height), interpolation=how)
        image = image[(height - 256) // 2 :][:256, (width - 256) // 2 :][:, :256]
        theirs = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1], 1)
        assert np.abs(ours - theirs[..., ::-1].astype(int)).mean() <= 1.5


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"recipe": "small"}, "end the recipe with `jpeg`"), ({"sub_batch_size": 3}, "multiple")],
)
def test_refusals(convnet, keys, message):
    with pytest.raises(UserError, match=message):
        convnet.target(**keys).plan()


READER = """
import cPickle, sys, numpy
meta = cPickle.load(open(sys.argv[1] + '/batches.meta', 'rb'))
batch = cPickle.load(open(sys.argv[1] + '/data_batch_0/data_batch_0.1', 'rb'))
assert all(type(x) is str for x in meta.keys() + batch.keys() + batch['data'])
assert batch['data'][0][:2] == '\\xff\\xd8' and type(batch['labels'][0][0]) is int
mean = meta['data_mean'].astype(numpy.single).reshape(3, 16, 16)
print sys.version_info[0], repr(float(mean[1, 2, 3])),
print meta['color_pca'][1].shape, meta['label_names']
"""


@pytest.mark.skipif("TENSORBAKE_PYTHON2" not in os.environ, reason="needs Python 2.7 with numpy")
def test_python_2_reads_it(convnet):
    out = convnet.bake()
    said = subprocess.check_output([os.environ["TENSORBAKE_PYTHON2"], "-c", READER, out], text=True)
    value = float(load(out / "batches.meta")[b"data_mean"].reshape(3, 16, 16)[1, 2, 3])
    assert said == f"2 {value!r} (3, 3) [u'ant', u'bee', u'cat']\n"
