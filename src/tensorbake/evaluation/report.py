"""One HTML file with the scores, each class's figures, and the worst and most changed samples."""

import base64
import io
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from tensorbake.config.evaluations import TASKS
from tensorbake.evaluation.comparison import Comparison
from tensorbake.evaluation.drawing import PALETTE
from tensorbake.evaluation.fields import TITLES, shown, with_count
from tensorbake.evaluation.tasks import Figure
from tensorbake.support.wording import printable

MAX_SAMPLES = 12  # in one section
MAX_ENTRIES = 4  # whose predictions are drawn
MAX_CLASSES = 5000
PICTURE_SIDE = 480
# A sample with this merit has no fault, and is not among the worst.
BEST_MERITS = {"text": 0.0, "restoration": np.inf, "tensors": 0.0}
CLASS_FIGURES = {"top1": ("top-1", "samples"), "map": ("AP", "objects"), "miou": ("IoU", "pixels")}


def render_report(comparison: Comparison, rows: Sequence[dict[str, Any]] | None = None) -> bytes:
    """Render the HTML report. `rows` may give the comparison's rows in another order."""
    entries, task, rows = comparison.entries, comparison.task, rows or comparison.rows
    names = [entry.name for entry in entries]
    numbers = [names.index(row["name"]) for row in rows][:MAX_ENTRIES]
    sections = []
    for number in numbers[1:]:
        title = f"Most changed from {entries[0].name} to {entries[number].name}"
        sections.append((title, _samples(comparison, comparison.most_changed(number), [0, number])))
    merits = np.take(entries[0].scores.merits, comparison.places[0])
    worst = [
        n for n in merits.argsort(kind="stable").tolist() if merits[n] < BEST_MERITS.get(task, 1)
    ]
    sections.append((f"The worst of {entries[0].name}", _samples(comparison, worst, numbers)))
    warnings = [f"{one.name}: {text}" for one in entries for text in one.scores.fields["warnings"]]
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(source).render(
        title=", ".join(entries[number].name for number in numbers)
        + " …" * (len(rows) > MAX_ENTRIES),
        task=task,
        samples=f"{comparison.samples:,}",
        notes=comparison.notes + warnings,
        comparison=comparison.table(rows) if len(entries) > 1 else None,
        scores=_scores(comparison),
        classes=_classes(comparison, numbers),
        sections=[section for section in sections if section[1]],
    )
    return page.encode(errors="backslashreplace")


def _scores(comparison: Comparison) -> list[list[str]]:
    all_fields = [entry.scores.fields for entry in comparison.entries]
    names = TASKS[comparison.task].fields
    names = tuple(name for name in names if any(own.get(name) is not None for own in all_fields))
    return [["", "samples", *map(TITLES.__getitem__, names)]] + [
        [entry.name, f"{own['samples']:,}"]
        + [with_count(name, own.get(name), own["samples"]) for name in names]
        for entry, own in zip(comparison.entries, all_fields, strict=True)
    ]


def _classes(comparison: Comparison, numbers: list[int]) -> list[list[str]]:
    """The table of each class's figures, worst class first."""
    if not (field := comparison.field) or field not in CLASS_FIGURES:
        return []
    entries, (figure, unit) = [comparison.entries[n] for n in numbers], CLASS_FIGURES[field]
    first, inputs = entries[0].scores.fields, entries[0].scorer.inputs
    titles = {line.get("class"): inputs.class_names.get(line["label"]) for line in inputs.lines}
    return [["class", unit, *(f"{figure}, {entry.name}" for entry in entries)]] + [
        [printable(titles.get(name) or name), f"{first['class_counts'][name]:,}"]
        + [shown(field, entry.scores.fields["per_class"].get(name)) for entry in entries]
        for name in sorted(first["per_class"], key=first["per_class"].get)[:MAX_CLASSES]
    ]


def _samples(comparison: Comparison, places: list[int], numbers: list[int]) -> list[dict[str, Any]]:
    found = []
    for place in places[:MAX_SAMPLES]:
        figures: list[dict[str, Any]] = []
        for number in numbers:
            name, scorer, _ = comparison.entries[number]
            group = scorer.task.groups[comparison.places[number][place]]
            if not figures:
                title = "input" if comparison.task == "tensors" else "truth"
                figures.append(_drawn(title, scorer.task.draw(group, None)))
            figures.append(_drawn(name, scorer.task.draw(group, scorer.predict(group))))
        found.append({"source": printable(scorer.naming(group)["source"]), "figures": figures})
    return found


def _drawn(title: str, figure: Figure) -> dict[str, Any]:
    drawn: dict[str, Any] = {"title": title, "text": printable(figure.text)}
    if figure.pixels is not None and figure.pixels.size:
        pixels, data = figure.pixels, io.BytesIO()
        picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
        picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        picture.save(data, "JPEG", quality=88, subsampling=0)
        drawn["picture"] = base64.b64encode(data.getvalue()).decode()
    drawn["boxes"] = []
    for corners, number, caption in figure.boxes:
        x1, y1, x2, y2 = (100 * np.clip(corners, 0, 1)).round(2).tolist()
        color = PALETTE[number % len(PALETTE)].tobytes().hex()
        place = f"left:{x1}%;top:{y1}%;right:{100 - x2:.2f}%;bottom:{100 - y2:.2f}%"
        drawn["boxes"].append({"style": f"{place};--color:#{color}", "caption": printable(caption)})
    return drawn
