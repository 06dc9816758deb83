"""What the two rules of the `parity` target do. The one argument of each is its output file."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensorbake.containers import SampleReader
from tensorbake.diagnose.parity import ParityRequest, Reference, ReferenceTensor, request_of
from tensorbake.diagnose.parity.libraries import calls
from tensorbake.errors import BadSample, UserError
from tensorbake.recipes.pipeline import load_pipeline
from tensorbake.support.files import read_record, write_atomically, write_record
from tensorbake.support.wording import counted, table

T = TypeVar("T")
REPORTED = ("torch", "torchvision", "PIL", "mmcv", "mmocr", "cv2")


def compute_reference(output: Path) -> None:
    request = _read(request_of(output), ParityRequest)
    if request.mmocr_pipeline:
        compute = functools.partial(_run_pipeline, request.mmocr_pipeline, request)
    else:
        compute = functools.partial(_run_calls, calls(request.library, request.pipeline["steps"]))
    tensors: list[ReferenceTensor | str] = []
    with SampleReader(request.limits) as reader:
        for sample in request.samples:
            try:
                array = compute(reader.read(sample))
                tensors.append(ReferenceTensor(array.dtype.str, array.shape, array.tobytes()))
            except ModuleNotFoundError as error:
                raise UserError(f"`{error.name}` is not installed. Add `--sdm conda`.") from None
            except Exception as error:  # A library may raise any exception type for a bad image.
                tensors.append(f"{request.library} failed: {error}")
    loaded = [name for name in REPORTED if name in sys.modules]
    versions = ", ".join(f"{name} {sys.modules[name].__version__}" for name in loaded)
    write_record(output, Reference(versions, tensors))


def check_parity(output: Path) -> None:
    request = _read(request_of(output), ParityRequest)
    reference = _read(output.with_name("reference"), Reference)
    differing = []
    with SampleReader(request.limits) as reader:
        for sample, theirs in zip(request.samples, reference.tensors, strict=True):
            try:
                ours = _run_pipeline(request.pipeline, request, reader.read(sample))
                difference = _difference(ours, theirs)
            except BadSample as error:
                difference = f"we refuse it: {error}"
            if difference:
                differing.append((sample.source, difference))
    samples, library = counted(len(request.samples), "sample"), request.library
    if differing:
        heading = f"{len(differing):,} of {samples} differ from {library} ({reference.versions})"
        raise UserError(f"{heading}\n{table(differing)}")
    verdict = f"{samples} equal {library}, byte for byte ({reference.versions})"
    write_atomically(output, verdict.encode())


def run(work: Callable[[Path], None]) -> None:
    output = Path(sys.argv[1])
    try:
        work(output)
    except UserError as error:
        write_atomically(output.with_name("error"), str(error).encode())
        sys.exit(f"error: {error}")


def _difference(ours: NDArray[Any], theirs: ReferenceTensor | str) -> str | None:
    if isinstance(theirs, str):
        return theirs
    other = np.frombuffer(theirs.data, theirs.dtype).reshape(theirs.shape)
    if (ours.shape, ours.dtype) != (other.shape, other.dtype):
        return f"{ours.shape} {ours.dtype}, against {other.shape} {other.dtype}"
    if ours.tobytes() == theirs.data:
        return None
    gaps = np.abs(ours.astype(np.float64) - other)
    return f"{np.count_nonzero(gaps):,} of {gaps.size:,} values differ, by up to {gaps.max():.3g}"


def _run_pipeline(spec: dict[str, Any], request: ParityRequest, data: bytes) -> NDArray[Any]:
    pipeline = load_pipeline(spec)
    return pipeline.finish(pipeline.prepare(data, request.limits)).array


def _run_calls(steps: list[Callable[[Any], Any]], data: bytes) -> NDArray[Any]:
    value: Any = data
    for step in steps:
        value = step(value)
    return np.asarray(value)


def _read(path: Path, model: type[T]) -> T:
    if record := read_record(path, model):
        return record
    raise UserError(f"{path} went missing or was damaged. Run the same command again.")
