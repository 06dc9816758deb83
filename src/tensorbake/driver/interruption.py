"""Defer Ctrl-C to a moment when Snakemake can handle it."""

import contextlib
import signal
import threading
from collections.abc import Iterable
from types import FrameType

from tensorbake.builder.state import State


class Interruption:
    """Notes the first Ctrl-C, for the scheduler to act on between its steps.

    A KeyboardInterrupt that is raised while Snakemake starts a job would lose the job's thread. A
    second Ctrl-C acts at once.
    """

    def __init__(self) -> None:
        self.happened = False
        self._states: list[State] = []

    def listen(self, states: Iterable[State]) -> None:
        self._states = list(states)
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._note)

    def stop_listening(self) -> None:
        if signal.getsignal(signal.SIGINT) == self._note:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.happened = True
        self.stop_listening()
        # A job that starts after the signal misses it, but stops when it finds the run's id gone.
        for state in self._states:
            with contextlib.suppress(OSError):
                state.run_id.unlink()
