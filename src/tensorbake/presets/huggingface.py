"""Run one of transformers' image processors in a `python` step.

`tensorbake import` prints such a step for a processor that no other steps can equal.
"""

import functools
import json
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Under these names, processors return what the model sees of the image.
IMAGE_OUTPUTS = ("pixel_values", "pixel_values_images", "image_pixel_values", "flattened_patches")

_loading = threading.Lock()  # transformers' lazy imports are not safe in several threads.


def process(image: Any, settings: dict[str, Any], backend: str, output: str | None = None) -> Any:
    """One of the processor's results for an RGB `image`, without a batch axis of 1.

    `settings` is what `preprocessor_config.json` holds. `output` names another result than the
    image's tensor, such as `pixel_mask`.
    """
    import numpy as np
    from PIL import Image

    with _loading:
        processor = _processor(json.dumps(settings), backend)
    result = processor(Image.fromarray(image))
    if isinstance(result, Mapping):
        names = [output] if output else [*IMAGE_OUTPUTS, *result]
        if not (name := next((name for name in names if name in result), None)):
            raise ImportError(f"the processor gives {', '.join(result)}, and no `{output}`")
        result = result[name]
    if len(result) == 1:
        result = result[0]
    # numpy has no bfloat16, and float32 holds all its values.
    return np.asarray(result.float() if "bfloat16" in str(getattr(result, "dtype", "")) else result)


@functools.cache
def _processor(settings: str, backend: str) -> Any:
    """Raises ImportError, which fails the job, where any other error would count as a bad image."""
    from transformers import AutoImageProcessor

    if backend == "torchvision":
        import torchvision  # noqa: F401  Without it, transformers would quietly use Pillow.

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "preprocessor_config.json").write_text(settings)
        if model_type := json.loads(settings).get("model_type"):
            Path(folder, "config.json").write_text(json.dumps({"model_type": model_type}))
        try:
            return AutoImageProcessor.from_pretrained(
                folder, backend=backend, trust_remote_code=False
            )
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ImportError(f"transformers cannot make this processor: {error}") from None
