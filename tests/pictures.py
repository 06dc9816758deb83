"""Generated pictures, and a short way to run steps on them."""

import io

import cv2
import numpy as np
from PIL import Image

from tensorbake.imaging import ImageArray, SourceImage
from tensorbake.imaging.resample import resampler
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.support.limits import Limits

DECODE = {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}}
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}
FLOATS = {"tensor": {"layout": "chw", "dtype": "float32"}}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NORMALIZE = {"normalize": {"like": "torchvision", "mean": MEAN, "std": STD}}


def noise(height, width, channels=3, seed=0):
    """Many values are 0 or 255, so that filters overshoot."""
    values = np.random.default_rng(seed).integers(-90, 346, (height, width, channels))
    return values.clip(0, 255).astype(np.uint8)


def scene(height, width, seed=0):
    """Like a photograph: detail at every scale, in channels that mostly agree."""
    random, total = np.random.default_rng(seed), np.zeros((height, width, 3))
    for cells in 3, 7, 19, 53, 131:
        layer = random.random((cells, cells, 1)) * 150 + random.random((cells, cells, 3)) * 100
        image = Image.fromarray(layer.astype(np.uint8)).resize((width, height), Image.BICUBIC)
        total += (np.asarray(image) - 125.0) / cells**0.4
    return (128 + total * 55 / total.std()).clip(0, 255).astype(np.uint8)


def encode(pixels, kind="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def bake(steps, data, **limits):
    recipe = compile_recipe(steps)
    data = data if isinstance(data, bytes) else encode(data, "BMP")
    return recipe.finish(recipe.prepare(data, Limits(**limits)))


def resample(pixels, job):
    return resampler(pixels.shape, pixels.dtype, job)(pixels)


def every_tile(recipe, data, box=None):
    """The array, or all the tiles stacked, and the metadata of each, as was foreseen."""
    prepared = list(recipe.prepare_source(SourceImage(data, box=box and tuple(box)), Limits()))
    foreseen = recipe.outputs(list(map(recipe.describe, prepared)), Limits())
    finished = map(recipe.finish_tiles(prepared), range(len(foreseen)))
    pictures = [ImageArray(tensor.array(0), tensor.metadata[0]) for tensor in finished]
    arrays = [picture.array for picture in pictures]
    assert [one.shape for one in foreseen] == [array.shape for array in arrays]
    return np.stack(arrays) if recipe.makes_tiles else arrays[0], [one.metadata for one in pictures]


def opened(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def assert_same(ours, theirs):
    theirs = np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    same = ours.tobytes() == theirs.tobytes()
    assert same, f"{np.count_nonzero(ours != theirs)} of {ours.size} values differ"


def pillow_resize(pixels, height, width, kernel):
    """Width first, on every version of Pillow."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    for size in (width, image.height), (width, height):
        image = image.resize(size, Image.Resampling[kernel.upper()])
    return np.atleast_3d(image)


def opencv_area(pixels, height, width):
    return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


def shrinkings(count):
    """Seeded (pixels, size, top, left, window), where the two ratios are not both whole."""
    random = np.random.default_rng(0)
    while count:
        most = random.choice([(8, 8), (60, 60), (200, 200), (4, 5000), (5000, 4)])
        old = random.integers(1, most, endpoint=True)
        # Nearly equal sizes leave slivers of pixels, and simple ratios give sums that end in .5.
        sizes = [random.integers(1, old, endpoint=True), old, old - 1, old // 2, old * 2 // 3]
        new = np.choose(random.choice([0, 0, 0, 1, 2, 3, 4], 2), sizes).clip(min=1)
        if (old % new).any():
            count -= 1
            window = new if count % 2 else random.integers(1, new, endpoint=True)
            top, left = random.integers(0, new - window, endpoint=True).tolist()
            pixels = noise(*old, random.choice([1, 3]), count)
            yield pixels, tuple(new.tolist()), top, left, tuple(window.tolist())
