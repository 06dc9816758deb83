"""Write a short config for the data at a path.

It says which kind of dataset it found and why, what it takes each file for, and the first classes
with their counts. Where the files can be read in several ways, it writes each, for you to choose.
"""

import argparse
import os
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorbake.cache import index_folder
from tensorbake.cli._config_text import Candidate, config_text, evaluation_text, inline
from tensorbake.cli._first_evaluation import NAME, draft_evaluation
from tensorbake.cli._first_target import FirstTarget, draft_target
from tensorbake.cli.import_ import add_import_options, import_options
from tensorbake.config.loading import UNDECIDED, load_config
from tensorbake.config.model import Config
from tensorbake.config.reading import PROJECT_CONFIG
from tensorbake.datasets import Context
from tensorbake.datasets.detect import Proposal, Unreadable, detect
from tensorbake.datasets.detect.accounts import Account
from tensorbake.datasets.detect.inventory import summary_of
from tensorbake.errors import UserError
from tensorbake.samples import Listing
from tensorbake.support.plugins import plugin_names
from tensorbake.support.wording import counted, printable, table

if TYPE_CHECKING:
    from tensorbake.importers.models import ModelRecipe

MODEL_RECIPE = "model"
MAX_CANDIDATES = 12

CLASSES_SHOWN = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default=".", help="a dataset's folder, archive or table")
    parser.add_argument(
        "--kind", choices=plugin_names("tensorbake.datasets"), help="the kind of dataset that it is"
    )
    parser.add_argument("--pick", type=int, metavar="N", help="take that one of several readings")
    parser.add_argument(
        "--model",
        action="append",
        help="a preset, anything that `import` takes, or an ONNX file; give it twice for both",
    )
    add_import_options(parser)
    parser.set_defaults(
        url_advice="Write the dataset's `kind`, and the URL as its `path`, into tensorbake.yaml."
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=PROJECT_CONFIG,
        metavar="FILE",
        help="the config to write (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    output: Path = arguments.output
    taken = UserError(f"{output}: already exists. Remove it, or name another with -o.")
    if output.exists() and arguments.pick is None:
        raise taken
    defaults = load_config({})
    model = None
    if arguments.model:
        from tensorbake.importers.models import model_recipe

        model = model_recipe(arguments.model, **import_options(arguments))
    elif any(import_options(arguments).values()):
        raise UserError("--backend, --passes and --test-size go with --model")
    context = Context(index_folder(defaults.cache_dir))
    accounts, questions = _detect(arguments, context)
    accounts = accounts[:MAX_CANDIDATES]
    drafts = [draft_target(account, defaults, context) for account in accounts]
    if model and "recipe" not in drafts[0].target:
        raise UserError(f"{arguments.path} holds no images, so it takes no recipe from --model")
    for draft in drafts if model else ():
        assert model
        tensors = draft.target.get("tensors", {}) | model.target_keys.get("tensors", {})
        draft.target.update({"recipe": MODEL_RECIPE, **model.target_keys})
        draft.target.update({"tensors": tensors} if tensors else {})

    text = _text(drafts, bool(questions), model, defaults)
    if (pick := arguments.pick) is not None:
        if not 1 <= pick <= len(drafts):
            raise UserError(f"--pick takes a number from 1 to {len(drafts)}")
        # Overwrite only the unedited file of candidates that an earlier `init` wrote.
        if output.exists() and (not questions or output.read_bytes() != text.encode()):
            raise taken
        accounts, drafts, questions = [accounts[pick - 1]], [drafts[pick - 1]], []
        text = _text(drafts, False, model, defaults)
    goal, later = drafts[0].name, []
    if model and model.onnx and not questions:
        keys, obstacle = draft_evaluation(drafts[0], accounts[0].listing, model.onnx, context)
        text += evaluation_text(NAME, keys, obstacle)
        goal = goal if obstacle else NAME
        later = [f"note: the evaluation `{NAME}` is left as a comment: {obstacle}"] * bool(obstacle)
    output.write_bytes(text.encode())

    if questions:
        print(*candidate_lines(accounts, questions), sep="\n")
        print(
            f"Wrote {output}, which runs only once you have chosen. Replace its {UNDECIDED} with "
            "one of the readings, or repeat this command with --pick N."
        )
        return 0
    notes = [*drafts[0].notes, *(f"note: {note}" for note in (model.notes if model else ()))]
    print(*finding_lines(accounts[0]), *map(printable, notes + later), sep="\n")
    option = f" --configfile {shlex.quote(str(output))}" * (output != PROJECT_CONFIG)
    advice = "Check it" if not model or model.is_complete else "Complete its recipe"
    print(f"Wrote {output}. {advice}, then: tensorbake run {goal}{option}")
    return 0


def _detect(arguments: argparse.Namespace, context: Context) -> Proposal:
    try:
        return detect(arguments.path, context, arguments.kind)
    except Unreadable as error:
        settings, reason = error.reading[:2]
        raise UserError(
            f"{error}\nNo config was written. The data was read as `kind: {settings['kind']}`, "
            f"because {printable(reason)}; --kind names another. A config of your own can start "
            f"with:\n  datasets: {inline({'images': settings})}"
        ) from None


def _text(
    drafts: list[FirstTarget], asks: bool, model: "ModelRecipe | None", defaults: Config
) -> str:
    name, datasets, candidates = drafts[0].name, {}, []
    for number, draft in enumerate(drafts, 1):
        dataset = f"reading_{number}" if asks else draft.target["dataset"]
        datasets[dataset] = draft.dataset
        candidates.append(Candidate(draft.reason, draft.target | {"dataset": dataset}))
    paths = [os.path.abspath(draft.dataset["path"]) for draft in drafts]
    config: dict[str, Any] = {
        "output_dir": _output_dir(Path(os.path.commonpath(paths))),
        "on_error": "skip" if drafts[0].skips and not asks else "fail",
        "datasets": datasets,
        **({"recipes": {MODEL_RECIPE: model.steps}} if model else {}),
        "targets": {name: UNDECIDED if asks else drafts[0].target},
    }
    if model and model.is_complete and "model" in drafts[0].target and not asks:
        _refuse_misfit(load_config(config), name)
    unused = [other for other in defaults.targets if other != name]
    return config_text(config, candidates if asks else [], unused)


def _refuse_misfit(config: Config, name: str) -> None:
    from tensorbake.builder.plan.model_check import check_model
    from tensorbake.builder.plan.resolve import resolve

    try:
        check_model(config, resolve(config, name))
    except UserError as error:
        raise UserError(
            f"{error}\nNo config was written. Name another --model, or leave out the ONNX file "
            "and change the recipe that is written."
        ) from None


def _output_dir(dataset: Path) -> str:
    """An `output_dir` outside the dataset, as outputs inside it would be read as samples."""
    dataset = dataset.resolve()
    if not Path("results").resolve().is_relative_to(dataset):
        return "results"
    beside = dataset.with_name(f"{dataset.name}-results") if dataset.name else dataset
    if beside == dataset or not os.access(beside if beside.exists() else beside.parent, os.W_OK):
        raise UserError(
            f"the outputs cannot lie inside the dataset, and {dataset.parent} is not writable. "
            f"Change to a folder outside it, then: tensorbake init {shlex.quote(str(dataset))}"
        )
    return os.path.relpath(beside)


def finding_lines(account: Account) -> Iterator[str]:
    reading, listing = account.reading, account.listing
    kind = reading.settings["kind"]
    yield f"Found a dataset of kind `{kind}`, because {printable(reading.reason)}."
    yield f"It has {_size(account)}."
    yield from _annotations(listing)
    if roles := _roles(account):
        yield f"Its files:\n{roles}"
    for note in filter(None, (*listing.basis.choices, reading.note, *listing.notes)):
        yield printable(note if note.startswith("warning:") else f"note: {note}")
    if account.unused:
        yield f"warning: this reading does not use {summary_of(account.unused)}"


def candidate_lines(accounts: list[Account], questions: list[str]) -> Iterator[str]:
    yield from (f"warning: {printable(question)}" for question in questions)
    for number, account in enumerate(accounts, 1):
        reading, listing = account.reading, account.listing
        keys = {key: value for key, value in reading.settings.items() if key != "kind"}
        classes = len({sample.label for sample in listing.samples} - {None})
        yield f"{number}. `kind: {reading.settings['kind']}`, because {printable(reading.reason)}."
        yield f"   {inline(keys)}"
        labels = f"in {classes:,} class{'es' * (classes > 1)}" if classes else "without classes"
        yield f"   That gives {_size(account)}, {labels}."
        yield from (f" {line}" for line in _roles(account).splitlines())


def _size(account: Account) -> str:
    others = ", ".join(other for other in account.splits if other != account.split)
    where = f" in its split `{account.split}`" + (f" (there is also {others})" if others else "")
    return printable(counted(len(account.listing.samples), "sample") + where * bool(account.split))


def _roles(account: Account) -> str:
    rows = [
        (f"{role} ({counted(len(sources), 'file')})", summary_of(sources))
        for role, sources in sorted(account.roles.items(), key=lambda pair: pair[0] != "samples")
        if sources
    ]
    return table(rows) if rows else ""


def _annotations(listing: Listing) -> Iterator[str]:
    extras = [(sample.source, sample.extra or {}) for sample in listing.samples]
    counts = Counter(sample.label for sample in listing.samples if sample.label is not None)
    boxes = Counter(box[0] for _, extra in extras for box in extra.get("boxes", ()))
    counts, noun = (counts, "sample") if counts else (boxes, "object")
    if counts:
        more = len(counts) - CLASSES_SHOWN
        yield f"Its classes, by label{f' (and {more:,} more)' if more > 0 else ''}:"
        shown, names = sorted(counts)[:CLASSES_SHOWN], dict(enumerate(listing.class_names))
        width = len(str(shown[-1]))
        yield table(
            [(f"{n:{width}}  {names.get(n, ''):.50}", counted(counts[n], noun)) for n in shown]
        )
    elif texts := [(source, extra["text"]) for source, extra in extras[:3] if "text" in extra]:
        yield f"Its first texts:\n{table(texts)}"
    else:
        yield "They have no class labels."
