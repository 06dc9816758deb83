"""Do work in a forked process, so that a crash becomes a message that names its cause."""

import contextlib
import functools
import mmap
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tensorbake.errors import UserError

R = TypeVar("R")

NOTE = struct.Struct("1000s")
PR_SET_PDEATHSIG = 1
SECONDS_BETWEEN_LOOKS = 0.25

_notes: mmap.mmap | None = None  # In a child: what it works on, and the user's code that runs.


def working_on(subject: str) -> None:
    if _notes is not None:
        NOTE.pack_into(_notes, 0, subject.encode(errors="replace"))


def now_running(code: str) -> None:
    if _notes is not None:
        NOTE.pack_into(_notes, NOTE.size, code.encode(errors="replace"))


class Child(Generic[R]):
    """It starts at once. What it prints goes to the standard error."""

    def __init__(self, work: Callable[[], R], subject: str, consolation: str = "") -> None:
        import multiprocessing

        context = multiprocessing.get_context("fork")
        self._subject, self._consolation = subject, consolation
        self._notes = mmap.mmap(-1, 2 * NOTE.size)
        self.receiver, sender = context.Pipe(duplex=False)
        arguments = work, self._notes, sender, os.getpid()
        self._process = context.Process(target=_serve, args=arguments)
        self._process.start()
        sender.close()

    def is_done(self, seconds: float = 0) -> bool:
        """A dead child's own children may keep its pipe open."""
        return self.receiver.poll(seconds) or not self._process.is_alive()

    def result(self) -> R:
        """Once it `is_done`. Raises what the work raised."""
        result: R
        try:
            if not self.receiver.poll():
                raise EOFError
            error, result = self.receiver.recv()
        except EOFError:
            raise self._crash() from None
        if error:
            raise error
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.receiver.close()

    def _crash(self) -> UserError:
        self._process.join()
        status = self._process.exitcode or 0
        subject, code = (
            note.rstrip(b"\0").decode(errors="replace") for (note,) in NOTE.iter_unpack(self._notes)
        )
        if status >= 0:
            how = f"ended with status {status}"
        elif status == -signal.SIGKILL:
            how = "was killed, perhaps for lack of memory" + "," * bool(code)
        else:
            how = f"crashed ({signal.strsignal(-status)})"
        place = f" in {code}" if code else ""
        return UserError(
            f"{subject or self._subject}: the process that worked on it {how}{place}."
            f"{self._consolation}"
        )


def isolated(work: Callable[[], R], subject: str) -> R:
    with contextlib.closing(Child(work, subject)) as child:
        while not child.is_done(SECONDS_BETWEEN_LOOKS):
            pass
        return child.result()


def _serve(work: Callable[[], Any], notes: mmap.mmap, sender: Any, parent: int) -> None:
    global _notes
    _end_with_parent()
    if os.getppid() != parent:
        return
    os.register_at_fork(after_in_child=functools.partial(_follow_thread, threading.get_ident()))
    _notes, sys.stdout = notes, sys.stderr
    os.dup2(2, 1)
    try:
        outcome: tuple[BaseException | None, Any] = None, work()
    except (UserError, OSError, MemoryError, KeyboardInterrupt) as error:
        outcome = error, None
    sys.stderr.flush()
    sender.send(outcome)


def _follow_thread(main: int) -> None:
    """Also end a script's own pool of processes with their parent, if its main thread forked them.

    Linux sends the signal when the forking thread ends, and another thread may end early.
    """
    if threading.get_ident() == main:
        _end_with_parent()


def _end_with_parent() -> None:
    """Have this process killed when its parent ends, or it would keep the target locked."""
    import ctypes

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_watch_parent, args=[os.getppid()], daemon=True).start()


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(SECONDS_BETWEEN_LOOKS)
    os.kill(os.getpid(), signal.SIGKILL)
