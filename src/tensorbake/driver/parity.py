"""What the rules of the `parity` target ask for."""

import atexit
import os
import shutil
from pathlib import Path
from typing import Any

from tensorbake.builder.plan.resolve import resolve
from tensorbake.builder.state import State
from tensorbake.driver.console import reporting_mistakes, say
from tensorbake.driver.session import Session
from tensorbake.errors import UserError
from tensorbake.support.installation import environment_file, expose_packages


class Parity:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._check = os.urandom(4).hex()  # New file names make every check run again.
        self._environments: dict[str, str] = {}

    def goals(self, wildcards: Any) -> list[str]:
        if not self._environments:
            with reporting_mistakes():
                self._plan()
        return [f"{self._folder(target)}/verdict" for target in self._environments]

    def environment(self, wildcards: Any) -> str:
        return str(environment_file(self._environments[wildcards.target]))

    def _folder(self, target: str) -> Path:
        return Path(self._session.state, target, "parity", self._check)

    def _plan(self) -> None:
        from tensorbake.diagnose.parity.libraries import NoEquivalent
        from tensorbake.diagnose.parity.requests import (
            make_request,
            stage_request,
            targets_to_check,
        )

        config = self._session.config
        for target in targets_to_check(config):
            resolved = resolve(config, target)
            try:
                request = make_request(config, resolved)
            except NoEquivalent as reason:
                say(target, [f"not compared, as {reason}"])
                continue
            say(target, ["using generated demo data"] * resolved.is_demo + resolved.notes)
            self._environments[target] = request.environment
            if self._session.engine.builds:
                state = State.of_target(config.output_dir, target)
                self._session.lock(target)
                shutil.rmtree(self._folder(target).parent, ignore_errors=True)
                expose_packages(state.library)
                stage_request(state, resolved, request, self._folder(target) / "request")
        if not self._environments:
            raise UserError("parity: no target has an equivalent in torchvision, mmcv or MMOCR")
        atexit.register(self._report)

    def _report(self) -> None:
        for target in self._environments:
            for name, prefix in (("verdict", ""), ("error", "error: ")):
                if (path := self._folder(target) / name).exists():
                    say(prefix + target, [path.read_text(encoding="utf-8")])
