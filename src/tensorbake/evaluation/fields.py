"""A score's fields as people read them, and the requirements on them."""

from collections.abc import Mapping
from typing import Any

from tensorbake.config.evaluations import ERROR_RATES, TASKS
from tensorbake.support.wording import counted

TITLES = {
    **{"top1": "top-1", "top5": "top-5", "map": "mAP", "map50": "mAP50", "map75": "mAP75"},
    **{"mask_map": "mask mAP", "miou": "mIoU", "pixel_accuracy": "pixel accuracy", "cer": "CER"},
    **{"psnr": "PSNR", "ssim": "SSIM", "word_accuracy": "word accuracy"},
    **{"agreement": "agreement", "cosine": "cosine", "max_difference": "largest difference"},
}
SHARES_OF_SAMPLES = ("top1", "top5", "word_accuracy")
RAW_FIELDS = ("agreement", "cosine", "max_difference")  # fields that compare two runs
FORMS = {"psnr": ".2f", "ssim": ".4f", "cosine": ".6f", "max_difference": ".3g"}


def shown(field: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return ""
    form = FORMS.get(field, ".4f" if "map" in field else ".2%")
    return f"{value:{sign}{form}}" + " dB" * (field == "psnr")


def with_count(field: str, value: float | None, samples: int) -> str:
    is_counted = value is not None and field in SHARES_OF_SAMPLES
    return shown(field, value) + (f" ({round((value or 0) * samples):,})" if is_counted else "")


def figures(task: str, fields: Mapping[str, Any], samples: int) -> str:
    present = [name for name in TASKS[task].fields if fields.get(name) is not None]
    return ", ".join(f"{TITLES[n]} {with_count(n, fields[n], samples)}" for n in present)


def summary_lines(fields: Mapping[str, Any], prefix: str = "") -> list[str]:
    return [*(f"warning: {text}" for text in fields["warnings"]), prefix + headline(fields)]


def headline(fields: Mapping[str, Any]) -> str:
    text = figures(fields["task"], fields, fields["samples"])
    return counted(fields["samples"], "sample") + f": {text}" * bool(text)


def misses(require: Mapping[str, float] | None, fields: Mapping[str, Any]) -> list[str]:
    found = []
    for name, bound in (require or {}).items():
        value, is_error = fields.get(name), name in ERROR_RATES
        if value is None:
            found.append(f"`{name}` is required, and these outputs give none")
        elif value > bound if is_error else value < bound:
            most = "at most" if is_error else "at least"
            found.append(f"`{name}` is {value:.6g}, and {most} {bound:g} is required")
    return found
