"""All the tensors of a target's samples: the main one, and those that `tensors` adds."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from tensorbake.errors import BadSample
from tensorbake.imaging import ImageArray, Size, size_of
from tensorbake.recipes.derived import Derived
from tensorbake.recipes.pipeline import (
    CORE,
    Finished,
    Pipeline,
    TensorSpec,
    item_bytes,
    load_pipeline,
)
from tensorbake.support.digests import fingerprint
from tensorbake.support.limits import Limits
from tensorbake.support.wording import counted
from tensorbake.user_code import Call, check_sendable

MAIN = "image"
Outputs = dict[str, TensorSpec]  # one sample's tensors, by name


class TensorDefinition(Struct, frozen=True, omit_defaults=True):
    """One tensor: a pipeline on the image or on one of its partners, or else a derived one."""

    pipeline: dict[str, Any] | None = None
    source: str | None = None
    derived: Derived | None = None
    # Overrides of the default folder and naming, for formats with a file for each tensor.
    folder: str | None = None
    naming: str | Call | None = None


class Input:
    """A file and pipeline to prepare. Tensors that differ only in `finish` share an `Input`."""

    def __init__(self, source: str | None, pipeline: Pipeline) -> None:
        self.source = source  # a partner's name, or None for the image
        self.pipeline = pipeline

    @functools.cached_property
    def key(self) -> str:
        return self.pipeline.prepare_key()


class TensorSet:
    """A target's tensors. The constructor raises ValueError if they do not go together."""

    def __init__(
        self, specs: Mapping[str, TensorDefinition], loaded: Mapping[str, Pipeline] | None = None
    ) -> None:
        self.specs = dict(specs)
        check_sendable(self.specs)
        self.pipelines = dict(
            loaded or {name: load_pipeline(s.pipeline) for name, s in specs.items() if s.pipeline}
        )
        self.derived = {name: spec.derived for name, spec in specs.items() if spec.derived}
        self.main = self.pipelines[MAIN]
        self.inputs: list[Input] = []
        self._input_of: dict[str, int] = {}
        places: dict[tuple[str | None, str], int] = {}
        for name, pipeline in self.pipelines.items():
            source = specs[name].source
            self._input_of[name] = places.setdefault((source, pipeline.preparation()), len(places))
            if len(places) > len(self.inputs):
                self.inputs.append(Input(source, pipeline))
        self.functions = [one for tensor in self.inputs for one in tensor.pipeline.functions]
        self.needs_records = any(one.needs_record for one in self.pipelines.values())
        self.environment = self._one_environment()
        if any(one.makes_tiles for one in self.pipelines.values()) and not self.main.makes_tiles:
            raise ValueError(
                "a further tensor has `tiles`, so the target's `recipe` needs them too"
            )
        self.labels = [one for one in self.derived.values() if one.derive == "label"]
        if len(self.derived) > len(self.labels) and not self.main.layout:
            raise ValueError("`derive` needs a main recipe that ends in `tensor`, `jpeg` or `png`")

    def prepare_key(self) -> str:
        return fingerprint([(one.source, one.key) for one in self.inputs])

    def finish_key(self) -> str:
        keys = [(n, self._input_of[n], one.finish_key()) for n, one in self.pipelines.items()]
        return fingerprint(keys, self.derived)

    def dtype_of(self, name: str) -> str | None:
        return self.derived[name].type if name in self.derived else self.pipelines[name].dtype

    def estimate_bytes(self, size: Size | None = None) -> tuple[int, int]:
        """As `Pipeline.estimate_bytes`, for all tensors."""
        cached = sum(one.pipeline.estimate_bytes(size)[0] for one in self.inputs)
        written = sum(one.estimate_bytes(size)[1] for one in self.pipelines.values())
        side = math.isqrt(
            self.main.estimate_bytes(size)[1] // 3 // item_bytes(self.main.dtype or "")
        )
        for derived in self.derived.values():
            written += math.prod(derived.shape((side, side))) * item_bytes(derived.type)
        return cached, written

    def outputs(self, prepared: Sequence[Sequence[TensorSpec]], limits: Limits) -> list[Outputs]:
        """The samples that one source gives, from what was prepared of each input.

        Raises BadSample for anything that would make finishing fail.
        """
        found: list[Outputs] = []
        for name, pipeline in self.pipelines.items():
            try:
                own = pipeline.outputs(prepared[self._input_of[name]], limits)
            except BadSample as cause:
                raise BadSample(str(cause) if name == MAIN else f"`{name}`: {cause}") from None
            found = found or [{} for _ in own]
            if pipeline.makes_tiles and len(own) != len(found):
                tiles = counted(len(own), "tile")
                raise BadSample(f"`{name}` has {tiles}, and the image has {len(found):,}")
            for tile, outputs in enumerate(found):
                outputs[name] = own[tile if pipeline.makes_tiles else 0]
        for outputs in found:
            for name, derived in self.derived.items():
                size = size_of(outputs[MAIN].shape, self.main.layout)
                outputs[name] = TensorSpec(derived.shape(size), derived.type)
        return found

    def finish_batch(
        self, prepared: Sequence[Sequence[Sequence[ImageArray]]], labels: Sequence[int | None]
    ) -> dict[str, Finished]:
        """Finish samples without tiles that were prepared alike.

        `prepared` is indexed by input, and then by sample.
        """
        found = {
            name: pipeline.finish_batch([images[0] for images in prepared[self._input_of[name]]])
            for name, pipeline in self.pipelines.items()
        }
        return self._with_derived(found, labels) if self.derived else found

    def finish_tiles(
        self, prepared: Sequence[Sequence[ImageArray]], label: int | None
    ) -> Callable[[int], dict[str, Finished]]:
        """For one source: a function from a tile's number to its tensors."""
        finishers = [
            (name, pipeline.finish_tiles(prepared[self._input_of[name]]), pipeline.makes_tiles)
            for name, pipeline in self.pipelines.items()
        ]
        return lambda tile: self._with_derived(
            {name: finish(tile if tiled else 0) for name, finish, tiled in finishers}, [label]
        )

    def _with_derived(
        self, found: dict[str, Finished], labels: Sequence[int | None]
    ) -> dict[str, Finished]:
        metadata = found[MAIN].metadata
        for name, derived in self.derived.items():
            found[name] = Finished(list(map(derived.compute, metadata, labels)), metadata)
        return found

    def _one_environment(self) -> str:
        others = sorted({one.environment for one in self.pipelines.values()} - {CORE})
        if len(others) > 1:
            raise ValueError(f"a target runs in one environment, and has {' and '.join(others)}")
        return others[0] if others else CORE
