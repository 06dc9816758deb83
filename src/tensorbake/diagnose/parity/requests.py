"""Choose what the `parity` target compares."""

from pathlib import Path

from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.state import State
from tensorbake.config.model import Config
from tensorbake.diagnose.parity import ParityRequest
from tensorbake.diagnose.parity.libraries import NoEquivalent, library_for
from tensorbake.samples.ordering import shuffled
from tensorbake.support.files import write_record

ENVIRONMENTS = {"torchvision": "torchvision", "mmcv": "mmocr0"}


def targets_to_check(config: Config) -> list[str]:
    """The targets that use the user's data, or all targets if they all use demo data."""
    own = [
        name
        for name, target in config.targets.items()
        if target.mmocr_config or config.datasets[str(target.dataset)].get("path")
    ]
    return own or list(config.targets)


def make_request(config: Config, resolved: Resolved) -> ParityRequest:
    """The request to check one target. Raises NoEquivalent if no library can reproduce it."""
    spec, mmocr_spec = resolved.pipeline.spec, None
    if spec["engine"] != "recipe":
        raise NoEquivalent("it uses no recipe of ours")
    if resolved.target.mmocr_config:
        from tensorbake.mmocr import load_target

        _, real = load_target(Path(resolved.target.mmocr_config).expanduser(), "mmocr")
        library, environment, mmocr_spec = "mmocr", real.environment, real.spec
    else:
        library = library_for(spec["steps"])
        environment = ENVIRONMENTS[library]
    samples = shuffled((sample for split in resolved.splits.values() for sample in split), 0)
    chosen = samples[: config.parity_samples]
    return ParityRequest(library, environment, spec, mmocr_spec, chosen, config.limits)


def stage_request(state: State, resolved: Resolved, request: ParityRequest, path: Path) -> None:
    if resolved.is_demo and not any(state.demo_data.glob("*")):
        from tensorbake.datasets.demo import generate

        state.demo_data.mkdir(exist_ok=True)
        generate(resolved.dataset, state.demo_data)
    write_record(path, request)
