"""Find one recipe for many pairs: search on a few, and check on all.

A pair on which the recipe fails holds new information, so it is added to the search.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from tensorbake.diagnose.match.geometries import Geometry
from tensorbake.diagnose.match.recovery import Example, Match, Steps, load, match
from tensorbake.diagnose.match.trials import record_moves
from tensorbake.diagnose.pairing import ImageAndTensor
from tensorbake.diagnose.readings import Shape
from tensorbake.diagnose.stored import NPY_SIGNATURE, open_npy
from tensorbake.errors import UserError
from tensorbake.imaging import Size
from tensorbake.imaging.decoding import orientation
from tensorbake.recipes.checking import parse_step
from tensorbake.recipes.recipe import Recipe, compile_recipe
from tensorbake.support.limits import Limits

MAX_SEARCHED = 12
MAX_FRUITLESS = 2  # Keep it low: a search that finds nothing uses its whole time limit.
FIRST_AMONG = 15
FURTHER_WITNESSES = 4


class FolderMatch(NamedTuple):
    found: Match
    total: int  # the number of pairs
    failures: dict[ImageAndTensor, str]  # Why the recipe does not hold on a pair.


def survey(pairs: Sequence[ImageAndTensor], shape: Shape | None) -> FolderMatch:
    first, found = _first_match(pairs, shape)
    searched, fruitless = {first[0]: first[1]}, set[ImageAndTensor]()
    checker = _Checker(pairs)
    while True:
        failures = {}
        for pair, cause in checker.failures(found):
            failures[pair] = cause
            is_spent = len(fruitless) >= MAX_FRUITLESS or len(searched) >= MAX_SEARCHED
            if is_spent or not found.exact or pair in fruitless or pair in searched:
                continue
            try:
                more = searched | {pair: load(*pair, shape)}
            except UserError:  # `failures` already has the cause for this pair.
                continue
            with suppress(UserError):
                if (better := match(list(more.values()))).exact:
                    searched, found = more, better
                    break
            fruitless.add(pair)
        else:
            if not failures and len(pairs) > len(searched):
                found = found._replace(alternatives=checker.still_open(found))
            return FolderMatch(found, len(pairs), failures)


def _first_match(
    pairs: Sequence[ImageAndTensor], shape: Shape | None
) -> tuple[tuple[ImageAndTensor, Example], Match]:
    """Match an image of median file size. If that is not exact, try a second image."""
    some = sorted(pairs[:FIRST_AMONG], key=lambda pair: pair.image.stat().st_size)
    results, errors = [], []
    for pair in dict.fromkeys([some[len(some) // 2], some[len(some) // 2 - 1]]):
        try:
            example = load(*pair, shape)
            results.append(((pair, example), match([example])))
        except UserError as error:
            errors.append(error)
        if results and results[-1][1].exact:
            return results[-1]
    if not results:
        raise errors[0]
    return results[0]


class _Checker:
    def __init__(self, pairs: Sequence[ImageAndTensor]) -> None:
        self._pairs, self._start = pairs, 0
        self._sizes: set[Size] = set()
        # The largest file of each kind. A kind is a format, a mode, whether EXIF rotates the image,
        # and whether the recipe enlarges it.
        self._kinds: dict[object, tuple[int, ImageAndTensor]] = {}

    def failures(self, found: Match) -> Iterator[tuple[ImageAndTensor, str]]:
        """Yield each pair that `found` does not reproduce, with the cause.

        Checking resumes where the last recipe failed, as the earlier pairs revealed nothing.
        """
        recipe, count, start = compile_recipe(found.steps), len(self._pairs), self._start
        self._sizes.clear()
        for step in tqdm(range(count), "checking", delay=2, disable=None, leave=False):
            self._start = (start + step) % count
            pair = self._pairs[self._start]
            data = pair.image.read_bytes()
            try:
                made, size = _bake(recipe, data)
                if not _is_stored(made, pair, any(len(one) > 1 for one in found.readings)):
                    yield pair, "other bytes"
                    continue
            except UserError as cause:
                yield pair, str(cause)
                continue
            self._sizes.add(size)
            kind = _kind(data), size[0] * size[1] * found.readings[0].shape[0] < made.size
            self._kinds[kind] = max(self._kinds.get(kind, (0, pair)), (len(data), pair))

    def still_open(self, found: Match) -> list[Steps]:
        """The alternatives that match the recipe on every image size and on a few whole pairs."""
        own = _geometry(found.steps)
        ours = {size: record_moves(own, size) for size in self._sizes}
        witnesses = {pair for _, pair in self._kinds.values()}
        witnesses.update(self._pairs[:FURTHER_WITNESSES])
        recipe = compile_recipe(found.steps)
        files = [pair.image.read_bytes() for pair in witnesses]
        wanted = [_bake(recipe, data)[0].tobytes() for data in files]

        def holds(steps: Steps) -> bool:
            other, geometry = compile_recipe(steps), _geometry(steps)
            if any(record_moves(geometry, size) != moves for size, moves in ours.items()):
                return False
            with suppress(UserError):
                return all(
                    _bake(other, data)[0].tobytes() == right
                    for data, right in zip(files, wanted, strict=True)
                )
            return False

        return list(filter(holds, found.alternatives))


def _bake(recipe: Recipe, data: bytes) -> tuple[NDArray[Any], Size]:
    picture = recipe.finish(recipe.prepare(data, Limits()))
    return picture.array, (picture.metadata["ori_shape"][0], picture.metadata["ori_shape"][1])


def _is_stored(made: NDArray[Any], pair: ImageAndTensor, is_batch: bool) -> bool:
    """Whether the pair's tensor file holds `made`. In a batch, only the first tensor counts."""
    with pair.tensor.open("rb") as file:
        start = file.read(made.nbytes + 1)
    if not start.startswith(NPY_SIGNATURE):
        return (start[: made.nbytes] if is_batch else start) == made.tobytes()
    stored, sides = open_npy(pair.tensor)
    long, wanted = ([side for side in own if side > 1] for own in (sides, made.shape))
    fits = stored.size == made.size and (len(long) < 2 or long == wanted)
    values = stored.read(0, made.size)
    return (fits or is_batch) and values.dtype == made.dtype and values.tobytes() == made.tobytes()


def _kind(data: bytes) -> object:
    # Pillow's plugins raise nearly any exception type for a file that only OpenCV reads.
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with Image.open(io.BytesIO(data)) as image:
            return image.format, image.mode, orientation(data, "pillow") != 1
    return None


def _geometry(steps: Steps) -> Geometry:
    parsed = [parse_step(step, "recipe") for step in steps]
    return tuple(step for step in parsed if step.moves_pixels)
